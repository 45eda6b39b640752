// The leaf loops of convolution in small groups.
//
// A tile is a few pixels of one row of y by one cache line of its channels, held in registers.
// Each lane meets only the same lane of x and of the weights, which is depthwise convolution. For
// wider groups, the tile's lanes turn in rings: after as many turns as a ring has lanes, each has
// met every input of its ring and is back in its place. Nothing is multiplied by a zero that the
// caller did not give, so NaN and infinity reach only the results that they belong to.
#pragma once

#include <span>

#include "core/index.h"
#include "simd/isa.h"

namespace gradine {

template <class T>
inline constexpr Index kLineChannels = kCacheLine / sizeof(T);

/// The first channel of a line in y, and that of its inputs in x.
struct Line {
  Index y;
  Index x;
};

/// Taps of one kernel row that lie as far apart in x as the tile's pixels do, so that they share
/// their loads: tap `t` of pixel `i` meets column `i + t`. Offsets are in elements.
struct Slide {
  static constexpr int kMostTaps = 3;

  Index x;
  Index w;
  int taps;
  /// Bit `j` says that column `j` lies in the padding, and is skipped.
  unsigned padding;
};

/// Walks through memory ahead of the tiles: each of their pixels fetches `rounds` addresses that
/// lie `step` bytes apart. The tiles' own accesses jump too much for a hardware prefetcher.
struct Prefetcher {
  const char* next = nullptr;
  Index step = 0;
  Index rounds = 0;
};

/// Tiles of one size that follow each other in a row of y, over some lines of channels.
template <class T>
struct TileRun {
  Index pixels = 0;
  Index tiles = 0;
  std::span<const Slide> slides;
  /// At the first pixel and channel 0. The steps lead to the next pixel.
  const T* x = nullptr;
  T* y = nullptr;
  Index x_step = 0;
  Index y_step = 0;

  std::span<const Line> lines;
  /// From one vector of a line to the next, in x.
  Index apart = 0;
  /// [lines, ring, turn_size]. Before each turn, lane `l` takes the next lane of its ring.
  T* w = nullptr;
  Index ring = 1;
  Index turn_size = 0;

  const T* bias = nullptr;
  /// Writes y past the caches. Its lines must then be aligned.
  bool streams = false;
  Prefetcher x_ahead;
  Prefetcher y_ahead;
};

template <class T>
struct GroupedKernels {
  /// Advances the prefetchers, and leaves the rest of its argument alone.
  using Kernel = void (*)(TileRun<T>& run);

  Index lanes;
  Index most_pixels;
  /// y = bias + x·w
  Kernel correlate;
  /// w += x·y
  Kernel add_weight_gradient;
  /// Makes this thread's streamed writes visible to the others.
  void (*end_streaming)();

  static const GroupedKernels& get(Isa isa);
};

}  // namespace gradine
