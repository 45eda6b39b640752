#pragma once

#include "ops/elementwise/kernels.h"
#include "ops/fused/fused.h"
#include "ops/norm/activation.h"

namespace gradine::fused {

/// Its leaf is null if the formula has no name.
template <class T>
norm::Activation<T> activation_of(const Planner& plan, const Formula& formula) {
  if (formula.name.empty()) return {};
  return {ElementwiseKernels<T>::get(plan.isa())[formula.name].leaves[0], formula.constants};
}

}  // namespace gradine::fused
