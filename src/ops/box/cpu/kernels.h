#pragma once

#include "cpu/engines/map_kernels.h"
#include "runtime/isa.h"

namespace gradine {

/// As `boxes::Maps`. The constants are the members of a `boxes::Formula`.
template <class T>
struct BoxKernels {
  MapKernel<T>* value;
  MapKernel<T>* gradients;

  static const BoxKernels& get(Isa isa);
};

}  // namespace gradine
