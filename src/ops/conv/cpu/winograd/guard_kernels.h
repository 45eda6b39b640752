// The vector loops of the guards that keep Winograd's error local. The peak of some values is their
// largest magnitude, or NaN if one of them is.
#pragma once

#include "ops/conv/cpu/winograd/kernels.h"

namespace gradine {

/// A value is an outlier beside those that are more than so many times smaller. In pretrained
/// ResNets, the taps of a filter differ by a factor of 30 at most.
inline constexpr double kOutlierRatio = 128;
/// Below this, the products of two transformed values and their sums are far from overflow in f32.
inline constexpr double kLargestOperand = 0x1p50;

/// Square filters, or their gradients, whose output channels are contiguous.
template <class T>
struct FilterBlock {
  T* data;
  Index outs;
  Index ins;
  Index in_stride;
  /// The offsets of the taps, in row-major order.
  std::span<const Index> taps;
};

/// The weight gradient of one input channel and up to 64 output channels, and the peaks of what it
/// came from: of that channel of x, of each one of dy, and of the 36 points of each pair.
template <class T>
struct GradientRow {
  static constexpr Index kMostOuts = 64;

  T* entries;
  Index outs;
  std::span<const Index> taps;
  T x_peak;
  const T* dy_peaks;
  const T* point_peaks;
};

/// The entries of a row that are small beside Winograd's error.
template <class T>
struct SmallEntries {
  /// As wide as T, so that a vector holds as many.
  using Bits = std::conditional_t<sizeof(T) == 4, std::int32_t, std::int64_t>;

  /// A bit for each output channel that has one, and for each of its taps that is one.
  std::uint64_t outs;
  std::array<Bits, GradientRow<T>::kMostOuts> taps;
  /// The magnitude that they fall short of. It is NaN where the points are not finite, or nearly.
  std::array<T, GradientRow<T>::kMostOuts> limits;
};

/// Tiles of a tensor with contiguous channels. The set of the pixels of tile `t` at which channel
/// `c` is not zero goes to `sets[c * pitch + t]`.
template <class T>
struct NonzeroSearch {
  const T* pixels;
  Index row_stride;
  Index column_stride;
  std::span<const WinogradTile> tiles;
  Index channels;
  PixelSet* sets;
  Index pitch;
};

template <class T>
struct WinogradGuardKernels {
  T (*peak)(const T* values, Index count);
  /// Raises each of `peaks` to the peak of that channel in the pixels at these offsets.
  void (*raise_peaks)(const T* pixels, std::span<const Index> offsets, Index channels, T* peaks);
  /// Whether at least `wanted` of the values exceed `limit` in magnitude, or are NaN.
  bool (*has_large)(const T* values, Index count, T limit, Index wanted);
  /// False if an output channel's filter has an outlier, or is of a kind whose sums are
  /// expected to be exact: a box filter, or one of small binary fractions. Sets `has_zero` if
  /// a weight is zero.
  bool (*are_ordinary)(const FilterBlock<T>& filters, bool& has_zero);
  void (*find_small)(const GradientRow<T>& row, SmallEntries<T>& small);
  void (*find_nonzeros)(const NonzeroSearch<T>& search);
  /// The first `t` from `first` on at which `x[t] >> shift` and `dy[t]` share a bit, or else `end`.
  Index (*find_overlap)(const PixelSet* x, const PixelSet* dy, int shift, Index first, Index end);

  static const WinogradGuardKernels& get(Isa isa);
};

}  // namespace gradine
