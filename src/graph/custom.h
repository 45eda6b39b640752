// The nodes of `CustomOperator` and `with_gradient`.
#pragma once

#include "graph/node.h"

namespace gradine::graph {

bool is_custom(const Node& node);

/// The gradient of each operand of the custom node behind `y`, from those of its outputs. `Var()`
/// stands for zeros in both lists.
std::vector<Var> custom_gradients(const Var& y, std::vector<Var> dys);

}  // namespace gradine::graph
