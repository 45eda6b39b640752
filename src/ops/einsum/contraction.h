// `einsum` and its gradient, as decompositions into sums, `mul` and `matmul`.
#pragma once

#include "runtime/planner.h"

namespace gradine::einstein {

void decompose(Planner& plan);
/// An operand's gradient is the same sum of products, with dy and that operand changing places.
void decompose_backward(Planner& plan);

}  // namespace gradine::einstein
