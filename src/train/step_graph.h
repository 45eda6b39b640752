#pragma once

#include <gradine/var.h>

namespace gradine {

/// A loss as a training step computes it, and the state that the step advances.
///
/// Uses of one state take turns, in the order in which they were built. A batch norm sees the
/// running statistics that the use before it left. Dropouts draw from the streams 0, 1 and so on,
/// whichever they hold, so that a step depends on no expression outside its loss.
struct StepGraph {
  struct Advance {
    Var state;
    /// Its value after the last use.
    Var next;
  };

  /// Changes no expression: those that must differ are copied.
  explicit StepGraph(const Var& given_loss);

  Var loss;
  std::vector<Advance> advances;
  /// Those of the states that are dropouts'.
  std::vector<Var> generators;
};

}  // namespace gradine
