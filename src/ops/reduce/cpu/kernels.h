#pragma once

#include "cpu/engines/map_kernels.h"
#include "runtime/isa.h"

namespace gradine {

/// The gradient of a maximum or a minimum.
template <class T>
struct TieKernels {
  /// From (x, maximum): 1 where they are equal, and 0 elsewhere.
  MapKernel<T>* tie;
  /// From (x, maximum, dy, ties): tie·dy / ties.
  MapKernel<T>* share;

  static const TieKernels& get(Isa isa);
};

/// `T` is `float`, `double` or `Index`.
template <class T>
struct ScanKernels {
  /// Writes the running sums down the columns of rows that lie `stride` apart in both x and y.
  void (*columns)(const T* x, Index rows, Index stride, Index columns, bool exclusive, T* y);

  static const ScanKernels& get(Isa isa);
};

}  // namespace gradine
