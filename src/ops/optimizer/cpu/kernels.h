#pragma once

#include "cpu/engines/map_kernels.h"
#include "runtime/isa.h"

namespace gradine {

/// Operands are in the operators' order, and constants in that of their options.
template <class T>
struct OptimizerKernels {
  MapKernel<T>* sgd;
  MapKernel<T>* adamw;
  MapKernel<T>* ema;

  static const OptimizerKernels& get(Isa isa);
};

}  // namespace gradine
