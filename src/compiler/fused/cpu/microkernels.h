#pragma once

#include "compiler/fused/fused.h"
#include "ops/elementwise/cpu/kernels.h"
#include "ops/norm/cpu/sweep.h"

namespace gradine::fused {

/// Its microkernel is null if the formula has no name.
template <class T>
norm::Activation<T> activation_of(const Planner& plan, const Formula& formula) {
  if (formula.name.empty()) return {};
  const auto is = [&](const std::string& name) {
    return norm::kHasBuiltins<T> &&
           (formula.name == name || formula.name == gradient_of({name}).name);
  };
  return {ElementwiseKernels<T>::get(plan.isa())[formula.name].microkernels[0], formula.constants,
          is("relu")    ? norm::Builtin::relu
          : is("relu6") ? norm::Builtin::relu6
          : is("silu")  ? norm::Builtin::silu
                        : norm::Builtin::none};
}

}  // namespace gradine::fused
