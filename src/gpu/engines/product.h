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

/// The most terms that a library may add in one f32 sum. The error of such a sum is about
/// 1.8e-8 times the square root of its length, so these stay below half of the precision's bound.
constexpr Index longest_sum(DType result, Precision precision) {
  if (result != DType::f32) return INT64_MAX;
  return precision == Precision::high ? 1 << 13 : 1 << 18;
}

}  // namespace gradine::gpu
