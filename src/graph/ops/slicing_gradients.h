// The gradients of many parts of one tensor. Taken a part at a time, they would cost the square of
// the parts. All of them follow a resize.
#pragma once

#include "graph/rule.h"

namespace gradine::graph {

void concat_gradients(Backward& b);

/// As `Rule::join`.
std::vector<Var> slice_gradients(const Var& x, std::span<const Reader> slices);
std::vector<Var> gather_gradients(const Var& x, std::span<const Reader> gathers);

}  // namespace gradine::graph
