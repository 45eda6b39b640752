// Names an element of a tensor in a fault.
#pragma once

#include "gpu/kernels/kernel.h"

namespace gradine::gpu {

/// A fault whose values are an element's and then its coordinates.
struct ElementFault {
  static constexpr int kMostAxes = 4;

  /// Reports the element at a row-major position.
  template <class Reporter>
  GRADINE_DEVICE void operator()(const Reporter& thread, Index position, Index value) const {
    std::array<Index, kMostAxes> at{};
    for (int axis = kMostAxes - 1; axis > 0; --axis) at[axis] = extents[axis].peel(position);
    report(thread, fault, value, position, at[1], at[2], at[3]);
  }

  Fault fault;
  /// Those past the last axis are 1.
  std::array<Divisor, kMostAxes> extents{};
};

}  // namespace gradine::gpu
