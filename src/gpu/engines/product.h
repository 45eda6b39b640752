// Matrix products on a GPU.
#pragma once

#include "runtime/planner.h"

namespace gradine::gpu {

/// What `gradine::add_product` does on a GPU. No operand is empty.
template <class T>
void add_product(Planner& plan, const Buffer& a, const Buffer& b, const Buffer& bias,
                 const Buffer& y);

/// y = x + bias, where the bias broadcasts or is left out. `y` may be `x`.
void add_bias(Planner& plan, const Buffer& x, const Buffer& bias, const Buffer& y);

}  // namespace gradine::gpu
