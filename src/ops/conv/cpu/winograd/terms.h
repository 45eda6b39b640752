// Goes through the terms of single entries of a weight gradient, and skips those that are zero.
//
// After a ReLU, many channels are nearly all zero. So each channel has the set of its nonzero
// pixels in each tile, and an entry's terms lie where the sets of x and of dy meet. The sets are
// made only as far as they are needed, which on dense data is a few tiles.
#pragma once

#include "ops/conv/cpu/winograd/guard_kernels.h"
#include "ops/conv/cpu/winograd/product.h"

namespace gradine {

/// Where a block's channels of x or dy are not zero. Its tiles are numbered in an order in which
/// any few in a row lie far apart, since one image's values may all be faint.
template <class T>
class Nonzeros {
 public:
  /// Room for a list of the tiles, and for their sets in each channel, `pitch` apart.
  struct Scratch {
    WinogradTile* tiles;
    PixelSet* sets;
    Index pitch;
  };

  /// `data` points at the first of the channels.
  Nonzeros(const WinogradGuardKernels<T>& kernels, const TileGrid& grid, const T* data,
           const Block& tiles, const WinogradSlice& channels, const Scratch& scratch);

  /// The tiles whose sets are made.
  Index known() const { return known_; }
  /// Makes those of the first `count` tiles.
  void extend(Index count);
  const PixelSet* sets(Index channel) const { return scratch_.sets + channel * scratch_.pitch; }

  /// The value that a bit of one of those sets stands for.
  T at(Index channel, Index tile, int bit) const {
    return data_[grid_.offset(scratch_.tiles[tile], bit) + channel];
  }

 private:
  const WinogradGuardKernels<T>& kernels_;
  const TileGrid& grid_;
  const T* data_;
  Block tiles_;
  WinogradSlice channels_;
  Scratch scratch_;
  /// From one tile to the next, modulo their count.
  Index step_;
  Index known_ = 0;
};

template <class T>
struct OwnTerms {
  /// Adds up the magnitudes of the terms of `entry`, whose tap is bit `tap` of a `PixelSet`. It
  /// stops when they reach the limit. If they never do, it sets the entry to their sum. Returns
  /// false if it uses up the budget of terms before either.
  bool settle(T& entry, Index in, Index out, int tap, T limit, Index& budget);

  const WinogradGuardKernels<T>& kernels;
  Index tiles;
  Nonzeros<T> x;
  Nonzeros<T> dy;
};

}  // namespace gradine
