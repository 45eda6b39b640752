#pragma once

#include "core/index.h"
#include "runtime/isa.h"

namespace gradine {

/// Boxes with an array for each coordinate, so that a vector holds several.
template <class T>
struct BoxColumns {
  T* x1;
  T* y1;
  T* x2;
  T* y2;
};

template <class T>
struct NmsKernels {
  /// True if the intersection over union of `box`, which is (x1, y1, x2, y2), and one of `others`
  /// from `begin` to `end` is above the threshold.
  bool (*overlaps)(const T* box, const BoxColumns<T>& others, Index begin, Index end, T threshold);

  /// How far past `end` it may read. What is there does not matter.
  static constexpr Index kOverread = kCacheLine / sizeof(T);

  static const NmsKernels& get(Isa isa);
};

}  // namespace gradine
