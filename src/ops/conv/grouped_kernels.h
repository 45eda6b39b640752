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

/// The lane that lies `steps` further round a ring of `ring` lanes, which is a power of two.
constexpr Index along_ring(Index lane, Index steps, Index ring) {
  return (lane & -ring) | ((lane + steps) & (ring - 1));
}

/// Taps of one kernel row that lie as far apart in x as the tile's pixels do, so that they share
/// their loads: tap `t` of pixel `i` meets column `i + t`. Offsets are in elements.
struct Slide {
  Index x;
  Index w;
  /// Bit `j` says that column `j` lies in the padding, and is skipped.
  unsigned padding;
};

/// The columns that `same` padding takes from either end of a slide. Tests for padding cost time,
/// so a slide of several taps can skip only these, and all of one end together.
constexpr Index fringe(Index taps) { return taps / 2; }

/// Fetches memory ahead of the tiles, whose own accesses jump too much for a hardware prefetcher.
/// A core gets only half its bandwidth from one run of addresses, so it follows several.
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

/// Tiles of one size that follow each other in a row of y, over some lines of channels.
template <class T>
struct TileRun {
  Index pixels = 0;
  Index tiles = 0;
  /// Those that have as many taps as the kernel takes, and those that have one.
  std::span<const Slide> slides{};
  std::span<const Slide> singles{};
  /// Each is taken through this many kernel rows, a pitch apart. With no rows there are no slides.
  Index rows = 0;
  Index x_pitch = 0;
  Index w_pitch = 0;
  /// At the first pixel and channel 0. The steps lead to the next pixel.
  const T* x = nullptr;
  T* y = nullptr;
  Index x_step = 0;
  Index y_step = 0;

  /// The first channel of each line, in x as in y.
  std::span<const Index> lines{};
  /// [lines, ring, turn_size]. Before each turn, lane `l` takes the next lane of its ring.
  T* w = nullptr;
  Index ring = 1;
  Index turn_size = 0;

  const T* bias = nullptr;
  /// Writes y past the caches. Its lines must then be aligned.
  bool streams = false;
  /// Null for tensors that are in the cache already.
  Prefetchers* ahead = nullptr;
};

/// The kernels for one length of slide.
template <class T>
struct SlideKernels {
  Index taps;
  Index most_pixels;
  /// y = bias + x·w
  void (*correlate)(const TileRun<T>& run);
  /// w += x·y
  void (*add_weight_gradient)(const TileRun<T>& run);
};

template <class T>
struct GroupedKernels {
  Index lanes;
  /// From the shortest slide to the longest.
  std::span<const SlideKernels<T>> by_taps;
  /// Makes this thread's streamed writes visible to the others.
  void (*end_streaming)();

  static const GroupedKernels& get(Isa isa);
};

}  // namespace gradine
