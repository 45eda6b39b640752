// Our own convolution kernels, for depthwise filters and for what the vendor's library cannot do
// deterministically. Data is channels-last.
#pragma once

#include "gpu/kernels/kernel.h"

namespace gradine::gpu {

/// Which pixel of a source each tap of a target's pixel reads. Going forward, the source is x. For
/// the data gradient it is dy, and a tap that falls between its pixels reads nothing.
struct TapGeometry {
  struct Axis {
    Divisor target{};
    Divisor kernel{};
    Index source = 1;
    /// The source's index is (pixel · scale + tap · dilation + shift) / divisor.
    Index scale = 1;
    Index dilation = 1;
    Index shift = 0;
    Divisor divisor{};
  };

  /// Width first. Only the first `rank` have extents above 1.
  int rank = 0;
  std::array<Axis, 3> axes{};
  Index taps = 1;
  /// Of the target, in all images.
  Index pixels = 0;
};

/// Writes rows of the column matrix, as [pixels, groups, taps, channels]. A thread copies a quad.
template <class T>
struct Unfold {
  TapGeometry geometry;
  Index first_row;
  Index rows;
  Divisor groups;
  Divisor taps;
  /// In a group.
  Index channels;
  Divisor quads;
  Reals<T> source;
  Reals<T> columns;

  GRADINE_DEVICE void operator()(const Thread& thread) const;
};

/// A thread for each pixel and quad of channels. The weights are [taps, channels].
template <class T>
struct DepthwiseFilter {
  TapGeometry geometry;
  Index channels;
  Divisor quads;
  Reals<T> source;
  Reals<T> weights;
  Reals<T> bias;
  Reals<T> target;

  GRADINE_DEVICE void operator()(const Thread& thread) const;
};

/// A thread for each share of the pixels, tap and quad of channels, and `sums` in that order.
template <class T>
struct DepthwiseWeightSums {
  TapGeometry geometry;
  Index channels;
  Divisor quads;
  Divisor taps;
  Index share_pixels;
  Reals<T> x;
  Reals<T> dy;
  Reals<T> sums;

  GRADINE_DEVICE void operator()(const Thread& thread) const;
};

}  // namespace gradine::gpu
