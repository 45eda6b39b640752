// The leaf loops of convolution in small groups.
//
// A tile is a few pixels of one row of y by one line of its channels, held in registers. Each lane
// meets only the same lane of x and of the weights, which is depthwise convolution. For wider
// groups, the tile's lanes turn in rings: after as many turns as a ring has lanes, each has met
// every input of its ring and is back in its place. Nothing is multiplied by a zero that the caller
// did not give, so NaN and infinity reach only the results that they belong to.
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

/// Whose value a lane holds after so many turns.
constexpr Index along_ring(Index lane, Index turns, Index ring) {
  return lane ^ (turns & (ring - 1));
}

/// Taps of one kernel row that share their loads: tap `t` of pixel `i` meets column `i + t`, or in
/// a kernel that has a stride, column `i * stride + t`.
struct Slide {
  Index x;
  Index w;
  int taps;
  /// Bit `j` says that column `j` lies in the padding, and is skipped.
  unsigned padding;
};

/// Tests cost time, so a slide of several taps can skip only the columns that `same` padding takes.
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

/// Fetches memory ahead of the tiles, whose own accesses jump too much for a hardware prefetcher.
/// A core gets only half its bandwidth from one run of addresses, such as `Upcoming` gives, so this
/// follows several.
struct Prefetcher {
  static constexpr int kStreams = 8;

  /// In the first stream, the next line to fetch and how far the tiles have earned.
  const char* next = nullptr;
  const char* earned = nullptr;
  /// The bytes from stream to stream, and those that one line of one pixel earns in each.
  Index gap = 0;
  Index step = 0;
};

struct Prefetchers {
  Prefetcher x;
  Prefetcher y;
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
  /// [lines, ring, turn_size]. The tile turns before each `turn_size` weights.
  T* w = nullptr;
  Index ring = 1;
  Index turn_size = 0;

  const T* bias = nullptr;
  /// Writes y past the caches. Its lines must then be full and aligned.
  bool streams = false;
  /// Whether L1 can keep only one row of a tile, whose pixels all fall in the same few sets.
  bool crowded = false;
  /// Null for tensors that are in the cache already.
  Prefetchers* ahead = nullptr;
};

/// The slides and tiles that a kernel takes.
struct TileLimits {
  Index taps = 0;
  Index stride = 1;
  /// Whether it is for rings of several lanes.
  bool turns = false;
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
  /// These spend no time on planes, layers or lists: their one slide is the whole kernel row.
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
