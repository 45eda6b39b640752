// The one computation behind Winograd's three passes: at each of the 36 points, a matrix product
// of two transformed tensors, which is transformed back.
//
//                  rows             depth            columns
//     correlation  tiles            input channels   output channels     y  = x · w
//     gradient     input channels   tiles            output channels     dw = xᵀ · dy
//
// A task takes a block of the result through all of it, so that points, which are 2 to 9 times
// as large as the pixels, never leave the cache. It transforms its own operands: that costs as
// much as 7 more rows and columns, which is less than reading them from memory would.
#pragma once

#include "ops/conv/algorithm.h"
#include "ops/conv/tile_grid.h"
#include "simd/gemm.h"

namespace gradine {

/// x, y or dy.
struct Tiled {
  Buffer data;
  TileGrid grid;
};

struct WinogradProduct {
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
};

template <class T>
void add_winograd_steps(Planner& plan, const WinogradProduct& product);

}  // namespace gradine
