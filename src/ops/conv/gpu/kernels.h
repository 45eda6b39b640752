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
  Divisor taps{};
  /// The target's pixels in all images.
  Index pixels = 0;
  /// The channels that threads share out, and the float4s that they make.
  Index channels = 0;
  Divisor float4s{};
};

/// Writes rows of the im2col matrix, as [pixels, groups, taps, channels]. A thread copies a float4.
/// The geometry's channels are those of one group.
template <class T>
struct Im2col {
  TapGeometry geometry;
  Index first_row;
  Index rows;
  Divisor groups;
  Reals<T> source;
  Reals<T> columns;

  GRADINE_DEVICE void operator()(const Thread& thread) const;
};

/// A thread for each pixel and float4 of channels. The weights are [taps, channels].
template <class T>
struct DepthwiseFilter {
  TapGeometry geometry;
  Reals<T> source;
  Reals<T> weights;
  Reals<T> bias;
  Reals<T> target;

  GRADINE_DEVICE void operator()(const Thread& thread) const;
};

/// The depthwise weight gradient, with its sum over pixels split as in split-K. A thread sums
/// `split_pixels` pixels for one tap and four channels into `sums`, which is [splits, taps,
/// channels]. A reduction then adds the splits.
template <class T>
struct DepthwiseWeightSums {
  TapGeometry geometry;
  Index split_pixels;
  Reals<T> x;
  Reals<T> dy;
  Reals<T> sums;

  GRADINE_DEVICE void operator()(const Thread& thread) const;
};

}  // namespace gradine::gpu
