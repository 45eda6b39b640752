// Goes through the terms of single entries of a weight gradient, and skips those that are zero.
//
// After a ReLU, many channels are nearly all zero. So each channel has the set of its nonzero
// pixels in each tile, and an entry's terms lie where the sets of x and of dy meet. The sets are
// made only as far as they are needed, which on dense data is a few tiles.
#pragma once

#include <bit>

#include "ops/conv/cpu/winograd/guard_kernels.h"
#include "ops/conv/cpu/winograd/product.h"

namespace gradine {

/// Whether so many channels, of which `data` points at the first, are zero all over a tile.
template <class T>
bool is_empty(const WinogradGuardKernels<T>& kernels, const T* data, Index channels,
              const TileGrid& grid, const WinogradTile& tile) {
  for (PixelSet pixels = pixel_set(tile.rows, tile.columns); pixels != 0; pixels &= pixels - 1) {
    if (kernels.has_large(data + grid.offset(tile, std::countr_zero(pixels)), channels, 0, 1))
      return false;
  }
  return true;
}

/// Where a block's channels of x or dy are not zero.
template <class T>
struct Nonzeros {
  const PixelSet* sets_of(Index channel) const { return sets + channel * pitch; }

  /// The value that a bit of one of those sets stands for.
  T at(Index channel, Index tile, int bit) const {
    return data[grid->offset(tiles[tile], bit) + channel];
  }

  const TileGrid* grid;
  /// Points at the first of the channels.
  const T* data;
  WinogradSlice channels;
  /// Scratch for a list of the tiles, and for their sets in each channel, `pitch` apart.
  WinogradTile* tiles;
  PixelSet* sets;
  Index pitch;
  /// The tiles whose sets are made.
  Index known = 0;
};

/// A tap of a filter: its phase, and its bit in a `PixelSet` of that phase's tiles.
struct PhaseTap {
  Index phase;
  int bit;
};

template <class T>
struct OwnTerms {
  /// Adds up the magnitudes of the terms of `entry`. It stops when they reach the limit. If they
  /// never do, it sets the entry to their sum. Returns false if it uses up the budget of terms
  /// before either.
  bool settle(T& entry, Index in, Index out, PhaseTap tap, T limit, Index& budget);

  /// Makes the sets of at least the first `count` tiles. They are numbered in an order in which any
  /// few in a row lie far apart, since one image's values may all be faint.
  void extend(Nonzeros<T>& side, Index count) const;

  const WinogradGuardKernels<T>& kernels;
  Block tiles;
  /// For each phase.
  std::array<Nonzeros<T>, kMostPhases> x{};
  Nonzeros<T> dy{};
};

}  // namespace gradine
