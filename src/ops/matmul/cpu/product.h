#pragma once

#include "runtime/planner.h"

namespace gradine {

/// Adds the steps for y = a·b + bias. `a` is [..., M, K] and `b` is [..., K, N], of one rank, and
/// their leading axes broadcast. The product is summed over those that are 1 in `y`. Buffers may
/// have any type and layout, and `y` may accumulate. `a` and `b` are multiplied in `operands`.
void add_product(Planner& plan, DType operands, const Buffer& a, const Buffer& b,
                 const Buffer& bias, const Buffer& y);

}  // namespace gradine
