#pragma once

#include <gradine/var.h>

namespace gradine::graph {

struct Gradients {
  /// What `grad` returns.
  std::vector<Var> values;
  /// False where no gradient flows to an x, so that its value is zeros.
  std::vector<bool> reached;
};

/// The body of `grad`.
Gradients differentiate(const Var& y, const std::vector<Var>& xs, const Var& dy);

}  // namespace gradine::graph
