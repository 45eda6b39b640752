#pragma once

#include <gradine/var.h>

namespace gradine::graph {

struct Gradients {
  /// What `grad` returns.
  std::vector<Var> values;
  /// False where no gradient flows to an x, so that its value is zeros.
  std::vector<bool> reached;
};

/// The body of `grad`. It does not look behind `ends`, where no x may lie.
Gradients differentiate(const Var& y, const std::vector<Var>& xs, const Var& dy,
                        const std::vector<Var>& ends = {});

}  // namespace gradine::graph
