// The engine of pooling and resizing on a GPU: each target pixel reduces a box, which is its window
// of source pixels. In the forward pass the targets are the outputs. In the backward pass they are
// the inputs, so gradients are gathered and need no atomics.
//
// A thread computes one pixel for a bundle of `kBundle` channels. With channels last, the lanes of
// a warp run along the channels. With channels first, they run along a row. So accesses coalesce in
// both layouts, and neither is converted.
#pragma once

#include "gpu/kernels/kernel.h"

namespace gradine::gpu {

/// Numbers the pixels of a plane, and the bundles of all targets. Problems that are too large for
/// 32 bits are computed in `double`.
template <class T>
using Pixel = std::conditional_t<std::is_same_v<T, float>, std::int32_t, Index>;

/// The channels that one thread takes. Finding a box costs about 100 instructions, and a GPU issues
/// about ten for each byte of memory traffic, so 32 bytes amortise that cost. More would not fit in
/// 64 registers.
template <class T>
inline constexpr int kBundle = 32 / sizeof(T);

/// The sources of a target on one axis. Unless all axes are `Sliding`, a small kernel traces them
/// first, into a table that holds the outputs of each axis in turn, and then their inputs.
template <class T>
struct alignas(16) Reach {
  Pixel<T> first;
  Pixel<T> count;
  /// For an output: this axis's factor of an average's divisor.
  T factor = 1;
  /// For an output of a resize: its weight for input `i` is at `weights + i` in a table of those.
  Pixel<T> weights = 0;
};

/// Windows at a stride, without dilation. The sources of target `i` run from
/// (i·scale + begin) / divisor to before (i·scale + end) / divisor, as far as they exist.
struct Sliding {
  int scale = 1;
  int begin = 0;
  int end = 1;
  Divisor divisor{};
};

struct StencilAxis {
  Index sources = 1;
  Divisor targets{};
  /// The step between the sources of a target.
  Index step = 1;
  /// The positions of this axis's first source and first target in the table of `Reach`.
  Index source_entry = 0;
  Index target_entry = 0;
  /// It stands for a table that is null.
  Sliding sliding{};
};

/// Element strides in the sources or in the targets.
struct StencilStrides {
  /// From image to image, or with channels first, from bundle to bundle.
  Index outer;
  Index pixel;
  /// Within a bundle: from one float4 to the next, between the elements of a float4, and from its
  /// last element to the next float4.
  Index vector;
  Index element;
  Index leap = vector - (kFloat4Size - 1) * element;
};

struct Stencil {
  constexpr int sharers() const { return 1 << (row_bits + column_bits); }
  constexpr Index blocks() const { return blocks_for(bundles * sharers()); }

  /// Depth, height and width.
  std::array<StencilAxis, 3> axes{};
  bool planar = false;
  /// The channels of a pixel, or if `planar`, those of all images together.
  Index channels = 0;
  /// With channels last, a pixel's bundles are interleaved, `turn` channels at a time: four if that
  /// keeps their loads aligned, and otherwise one.
  Divisor pixel_bundles{};
  int turn = 1;
  /// The bundles of all targets together.
  Index bundles = 0;
  StencilStrides source{};
  StencilStrides target{};
  /// Where windows overlap unevenly, how many hold an input depends on its row modulo the stride.
  /// So that a warp's lanes have the same work, each `kDealtRows` strides of rows are taken in the
  /// order of that remainder. This is the stride, or 1.
  static constexpr int kDealtRows = 4;
  Divisor row_period{};
  /// log2 of the lanes that share the rows, and the columns, of a large box.
  int row_bits = 0;
  int column_bits = 0;
};

}  // namespace gradine::gpu
