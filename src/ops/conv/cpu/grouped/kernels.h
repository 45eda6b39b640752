// The microkernels of depthwise convolution, and of convolution in other narrow groups.
//
// A line is the channels of one pixel that fill a cache line. A register tile is one line of a few
// neighbouring pixels of y. Each lane meets only the same lane of x and of the weights, which is
// depthwise convolution. The forward pass and the data gradient keep sums of y in the tile. The
// weight gradient keeps dy there, and adds its products with x to the packed weights.
//
// A group of several channels takes lane rotation. Its lanes form a ring, and the tile is
// multiplied once for each rotation of the ring, so that every output lane meets every input lane
// and ends in its own place. No lane meets another group's, so a NaN or an infinity stays in its
// group.
//
// Offsets are in elements.
#pragma once

#include <span>

#include "core/index.h"
#include "runtime/isa.h"

namespace gradine {

/// The most pixels that a weight gradient sums in one chain. In f32 its error is about 1e-6.
inline constexpr Index kChainPixels = 4096;

/// The channels of a full line: those of a cache line.
template <class T>
inline constexpr Index kLineChannels = kCacheLine / sizeof(T);

/// The most lanes in a ring. They are a power of two.
inline constexpr Index kLongestRing = 8;

/// The lane whose value `lane` holds after so many rotations.
constexpr Index along_ring(Index lane, Index rotations, Index ring) {
  return lane ^ (rotations & (ring - 1));
}

/// A sliding window: taps of one kernel row that share their loads of x. Its tap `t` of pixel `i`
/// meets column `i + t`, or in a kernel that has a stride, column `i * stride + t`.
struct Slide {
  Index x;
  Index w;
  int taps;
  /// Bit `j` says that column `j` lies in the padding, and is skipped.
  unsigned padding;
};

/// A branch costs time, so in a slide of several taps only the columns that `same` padding can take
/// have one.
constexpr bool skippable(Index column, Index columns, Index taps) {
  return taps == 1 || column < taps / 2 || column >= columns - taps / 2;
}

/// A row of y, and the part of the kernel's height and depth that lies in the image there.
struct TileRow {
  Index y;
  /// At the kernel's first layer, and at its first row in the image.
  Index x;
  Index w;
  /// With no layers there are no rows either.
  Index kernel_rows;
  Index first_layer;
  Index last_layer;
};

/// Prefetches the next band while the tiles work on this one, since their own accesses jump too
/// much for the hardware. One sequential stream gets only half of a core's bandwidth, so the band
/// is read as several.
struct BandPrefetcher {
  static constexpr int kStreams = 8;

  /// In the first stream: the next cache line to prefetch, and how far prefetching should have come
  /// for the pixels that are done.
  const char* next = nullptr;
  const char* due = nullptr;
  /// The bytes from stream to stream, and those by which `due` advances for each line of each
  /// pixel.
  Index gap = 0;
  Index step = 0;
};

struct BandPrefetchers {
  BandPrefetcher x;
  BandPrefetcher y;
};

/// Tiles of one size that follow each other in a band of rows, over some lines of channels. The
/// rows are the innermost loop, so that they find in L1 the inputs and weights that they share.
template <class T>
struct TileRun {
  Index pixels = 0;
  Index tiles = 0;
  std::span<const TileRow> rows{};
  /// [layers, layer_slides]. Each goes through the kernel rows, a pitch apart.
  const Slide* slides = nullptr;
  Index layer_slides = 0;
  Index x_pitch = 0;
  Index w_pitch = 0;
  /// At the first pixel, from where the slides lead to the taps. The steps lead to the next pixel.
  const T* x = nullptr;
  T* y = nullptr;
  Index x_step = 0;
  Index y_step = 0;

  /// The first channel of each line, in x as in y.
  std::span<const Index> lines{};
  /// [lines, ring, rotation_size]. The tile's lanes rotate before each `rotation_size` weights.
  T* w = nullptr;
  Index ring = 1;
  Index rotation_size = 0;

  const T* bias = nullptr;
  /// Writes y with non-temporal stores. Its lines must then be full and aligned.
  bool non_temporal = false;
  /// A tile's pixels all map to the same few sets of L1, which can then keep only one row of them.
  bool crowded = false;
  /// Null for tensors that are in the cache already.
  BandPrefetchers* ahead = nullptr;
};

/// The slides and tiles that a kernel takes.
struct TileLimits {
  Index taps = 0;
  Index stride = 1;
  /// Whether it rotates lanes, for groups of several channels.
  bool rotations = false;
  Index fewest_pixels = 1;
  Index best_pixels = 0;
  Index most_pixels = 0;

  /// The first of the even tiles that so many pixels are cut into.
  constexpr Index first_tile(Index pixels) const {
    return pixels <= most_pixels ? pixels : even_part(pixels, best_pixels);
  }
};

template <class T>
struct TileKernel {
  TileLimits limits;
  void (*run)(const TileRun<T>& run) = nullptr;
};

template <class T>
struct TileKernels {
  /// Takes any slides of up to so many taps.
  TileKernel<T> any;
  /// Specialised for a 2-D kernel of one width, whose whole row is one slide, and for one plane.
  std::span<const TileKernel<T>> whole_rows{};
};

/// The kernels for one width of line.
template <class T>
struct LineKernels {
  /// The channels of a line, and of a vector.
  Index line;
  Index lanes;
  /// y = bias + x·w
  TileKernels<T> correlate;
  /// w += x·y
  TileKernels<T> add_weight_gradient;
};

template <class T>
struct GroupedKernels {
  LineKernels<T> full;
  /// For layers with fewer channels than a full line.
  LineKernels<T> narrow;

  static const GroupedKernels& get(Isa isa);
};

}  // namespace gradine
