// Microkernels over one bin of a slab: an image of a few channels, as [H, W, whole vectors].
#pragma once

#include "core/index.h"
#include "cpu/simd/position.h"
#include "runtime/isa.h"

namespace gradine::roi {

/// A pixel of one axis, with its weight in a bin and that weight's derivative in the bin's offset.
template <class T>
struct Tap {
  T weight;
  std::int32_t pixel;
  T slope;
};

/// All that a bin reads. A pixel's weight is the product of its row's, its column's and `scale`.
template <class T>
struct Footprint {
  std::span<const Tap<T>> rows;
  std::span<const Tap<T>> columns;
  T scale;
};

template <class T>
struct RoiKernels {
  /// Two sets of this many accumulators, and their operands, fit 16 registers.
  static constexpr int kMostVectors = 4;

  /// `width` is the image's, in pixels. `y`, `dy` and `argmax` are one pixel of a slab.
  struct Leaves {
    void (*gather)(const T* x, Index width, const Footprint<T>& bin, T* y);
    /// Adds to `dx`.
    void (*scatter)(const T* dy, const Footprint<T>& bin, T* dx, Index width);
    /// Sets the derivatives of ⟨y, dy⟩ in the bin's position: across, then down.
    void (*slopes)(const T* x, Index width, const Footprint<T>& bin, const T* dy, T* slopes);
    /// Ignores the weights. The first of equals wins, and so does the last NaN.
    void (*maximum)(const T* x, Index width, const Footprint<T>& bin, T* y, Position<T>* argmax);
  };

  Index lanes;
  /// By the vectors in a pixel, less one.
  std::array<Leaves, kMostVectors> microkernels;
  /// `dy / count`, or 0 where the count is 0 or less. `to` may be `dy`.
  void (*divide)(const T* dy, const T* count, T* to, Index size);

  static const RoiKernels& get(Isa isa);
};

}  // namespace gradine::roi
