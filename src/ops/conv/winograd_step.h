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

#include "ops/conv/blocks.h"
#include "ops/conv/tile_grid.h"
#include "simd/gemm.h"

namespace gradine {

/// One of the three tensors. Weights count as an image of one tile for each input channel.
struct Tiled {
  /// The first group, as [N, C, depth, height, width].
  Buffer data;
  TileGrid grid;
  /// Of a tile, in pixels.
  Index side;
  Index group_stride;
};

struct WinogradProduct {
  Tiled x;
  Tiled right;
  Tiled result;
  Buffer bias{};
  Index groups;
  Index depth_taps;
  bool is_gradient = false;
  /// A gradient's tiles are cut into shares, whose results lie `share_stride` apart.
  Index shares = 1;
  Index share_stride = 0;
};

template <class T>
void add_winograd_steps(Planner& plan, const WinogradProduct& product);

}  // namespace gradine
