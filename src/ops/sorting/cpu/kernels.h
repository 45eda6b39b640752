#pragma once

#include "core/index.h"
#include "runtime/isa.h"

namespace gradine {

/// These find the first NaN of a line, or else its first greatest element once all are multiplied
/// by `sign`, which is 1 or −1.
template <class T>
struct ArgmaxKernels {
  /// Of `size` contiguous values.
  Index (*row)(const T* from, Index size, T sign);
  /// Of each column of fewer than 2³¹ rows, which lie `stride` apart.
  void (*columns)(const T* from, Index rows, Index stride, Index columns, T sign, Index* to);

  static const ArgmaxKernels& get(Isa isa);
};

}  // namespace gradine
