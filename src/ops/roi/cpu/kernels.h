// What the region operators need beside the ordered-scatter engine's microkernels.
#pragma once

#include "cpu/engines/scatter/kernels.h"
#include "cpu/simd/position.h"

namespace gradine::roi {

using namespace ordered_scatter;

template <class T>
struct RoiKernels {
  /// As `Kernels::OfBins::gather`, but it ignores the weights. The first of equals wins, and so
  /// does the last NaN.
  using Maximum = void(const T* x, Index width, const Footprint<T>& bin, T* y, Position<T>* argmax);

  /// By the vectors in a pixel, less one.
  std::array<Maximum*, kMostVectors> maximum;
  /// `dy / count`, or 0 where the count is 0 or less. `to` may be `dy`.
  void (*divide)(const T* dy, const T* count, T* to, Index size);

  static const RoiKernels& get(Isa isa);
};

}  // namespace gradine::roi
