#pragma once

#include "cpu/engines/map_kernels.h"
#include "runtime/isa.h"

namespace gradine {

/// The gradient of a maximum.
template <class T>
struct TieKernels {
  /// From (x, maximum): 1 where they are equal, and 0 elsewhere.
  MapKernel<T>* tie;
  /// From (x, maximum, dy, ties): tie·dy / ties.
  MapKernel<T>* share;

  static const TieKernels& get(Isa isa);
};

}  // namespace gradine
