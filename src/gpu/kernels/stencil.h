// The engine of pooling and resizing on a GPU: each target pixel folds a box of source pixels.
// Forward, the targets are outputs. Backward, they are inputs, so nothing is scattered.
//
// A thread takes one pixel of a bundle of channels. With channels last, lanes run along channels.
// With channels first, a bundle lies in as many planes, and lanes run along the row. So both
// layouts are read and written in whole sectors, as they lie.
#pragma once

#include "gpu/kernels/kernel.h"

namespace gradine::gpu {

/// Numbers the pixels of a plane. Planes that are too large for 32 bits are computed in `double`.
template <class T>
using Pixel = std::conditional_t<std::is_same_v<T, float>, std::int32_t, Index>;

/// Finding a box takes about 200 instructions, and a GPU can issue about ten for each byte that its
/// memory moves. So 64 bytes share that work, and are in flight together.
template <class T>
inline constexpr int kBundle = 64 / sizeof(T);

/// The sources of a target on one axis. A small kernel traces them first, into a table that holds
/// the outputs of each axis in turn, and then their inputs.
template <class T>
struct alignas(16) Reach {
  Pixel<T> first;
  Pixel<T> count;
  /// Of an output: its factor of an average's divisor, or the weights of its two inputs.
  std::array<T, 2> factors;
};

struct StencilAxis {
  Index sources = 1;
  Divisor targets{};
  /// Between the sources of a target.
  Index step = 1;
  /// Where the table has the first of each.
  Index source_entry = 0;
  Index target_entry = 0;
};

/// Element strides in the sources or in the targets.
struct StencilStrides {
  /// From image to image, or with channels first, from bundle to bundle.
  Index outer;
  Index pixel;
  /// Within a bundle: from quad to quad, within those, and from the last of one to the next.
  Index quad;
  Index element;
  Index leap = quad - (kQuad - 1) * element;
};

struct Stencil {
  constexpr int sharers() const { return 1 << (row_bits + column_bits); }
  constexpr Index blocks() const { return blocks_for(bundles * sharers()); }

  /// Depth, height and width.
  std::array<StencilAxis, 3> axes{};
  bool planar = false;
  /// Of a pixel, or if `planar`, of all images together.
  Index channels = 0;
  /// With channels last, the bundles of a pixel take its channels in turn, `turn` at a time: a quad
  /// if that keeps them aligned, and otherwise one.
  Divisor pixel_bundles{};
  int turn = 1;
  /// Of all targets.
  Index bundles = 0;
  StencilStrides source{};
  StencilStrides target{};
  /// The lanes that share a large box: 2 to these powers, down and across it.
  int row_bits = 0;
  int column_bits = 0;
};

}  // namespace gradine::gpu
