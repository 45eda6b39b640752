// One of Winograd's three passes, as its step and its guards see it.
#pragma once

#include "core/cache.h"
#include "ops/conv/cpu/algorithm.h"
#include "ops/conv/cpu/winograd/tile_grid.h"

namespace gradine {

/// The most rows and columns in a task's block. With a depth of 64, the operands and sums of one
/// point (140 KB in f32) stay in L2 beside those of the next.
inline constexpr Index kMostWinogradRows = 144;
inline constexpr Index kMostWinogradColumns = 128;

/// Holds the tiles of any block.
using TileList = std::array<WinogradTile, kMostWinogradRows>;

/// A block of rows or of depth. Input channels come once for each tap of the window's depth.
struct WinogradSlice : Block {
  Index depth_tap = 0;
};

/// x, y or dy.
struct Tiled {
  Buffer data;
  TileGrid grid;
};

struct WinogradProduct {
  Window window;
  Tiled x;
  Tiled y;
  /// Is read by a correlation, and written by a gradient.
  Buffer w;
  bool is_gradient = false;
  /// As in `Correlation`.
  bool flipped = false;
  Buffer bias{};
  decltype(Correlation::epilogue) epilogue{};
  /// A gradient's tiles are cut into shares, whose results follow each other.
  Index shares = 1;

  Index groups() const { return w.shape()[0]; }
  Index out_channels() const { return w.shape()[1]; }
  Index in_channels() const { return w.shape()[2]; }
  Index depth_taps() const { return w.shape()[3]; }
  Index kernel_side() const { return w.shape().back(); }
  Index output_side() const { return kWinogradSide + 1 - kernel_side(); }
  Index tiles() const { return x.grid.count(); }
};

}  // namespace gradine
