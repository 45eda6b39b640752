#pragma once

#include "graph/node.h"
#include "train/cached_plan.h"

namespace gradine {

/// The graph of one training step: a loss, its gradients, and the state that it advances.
class Objective {
 public:
  Objective(const Var& loss, const std::vector<Var>& parameters);

  const Var& loss() const { return loss_; }
  const Context& context() const { return graph::node_of(loss_).run_context(); }
  /// f16 gradients would underflow unless the loss is scaled.
  bool needs_scaling() const { return context().precision == Precision::f16; }

  /// The gradients of `scale` times the loss, or nothing if scaling made one overflow.
  std::optional<std::vector<Tensor>> gradients(double scale) const;

  /// Stores the next running statistics and random counters, which outdates the gradients.
  void advance_state();

 private:
  struct Advance {
    Var state;
    Var next;
    CachedPlan copy{};
  };

  Var loss_;
  Var scale_;
  std::vector<Var> gradients_;
  /// Finite if and only if each gradient is.
  std::vector<Var> gradient_sums_;
  std::vector<Advance> advances_;
};

}  // namespace gradine
