#pragma once

#include "cpu/engines/strip.h"
#include "runtime/isa.h"

namespace gradine {

template <class T>
struct ResizeKernels {
  /// Sums each box, each source times the product of its spans' weights.
  void (*weighted_sum)(const Strip&, const T* from, T* to);

  static const ResizeKernels& get(Isa isa);
};

}  // namespace gradine
