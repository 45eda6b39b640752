// One of Winograd's three passes, as its step and its guards see it.
#pragma once

#include "core/cache.h"
#include "ops/conv/cpu/algorithm.h"
#include "ops/conv/cpu/winograd/tile_grid.h"

namespace gradine {

/// The most columns in a task's block. With `kMostWinogradRows` and a depth of 64, the operands and
/// sums of one point (140 KB in f32) stay in L2 beside those of the next.
inline constexpr Index kMostWinogradColumns = 128;

/// A block of rows or of depth. Input channels come once for each tap of the window's depth.
struct WinogradSlice : Block {
  Index depth_tap = 0;
};

/// The side of a tile of outputs.
inline Index tile_step(const Window& window) {
  return window.back().stride > 1 ? kPhaseSide : kWinogradSide + 1 - window.back().kernel;
}

/// A correlation at stride 1 with some of the taps. A 3 x 3 kernel at stride 2 has four, of 2 x 2,
/// 2 x 1, 1 x 2 and 1 x 1 taps. A kernel at stride 1 is its own only phase.
struct WinogradPhase {
  /// Tile `t` of every phase covers the same part of the image.
  TileGrid x_grid;
  TileGrid y_grid;
  Index height_taps;
  Index width_taps;
  /// For each of its points, the point of the weights that it meets.
  std::vector<Index> weight_points;
  /// The points of the phases before it.
  Index first_point = 0;

  Index points() const { return std::ssize(weight_points); }
  /// The kernels take a phase of 1 x 2 taps as one of 2 x 1, with rows and columns exchanged.
  bool is_transposed() const { return height_taps < width_taps; }
  /// The inputs of a tile's first output.
  PixelSet window() const { return pixel_set((1U << height_taps) - 1, (1U << width_taps) - 1); }
};

inline constexpr int kMostPhases = 4;

/// A weight gradient has dy as its y, and writes w.
struct WinogradProduct : Correlation {
  WinogradProduct(const Correlation& problem, ConvPass kind);

  ConvPass pass;
  std::vector<WinogradPhase> phases;
  /// A gradient's tiles are cut into shares, whose results follow each other.
  Index shares = 1;

  bool is_gradient() const { return pass == ConvPass::backward_weights; }
  bool is_strided() const { return phases.size() > 1; }
  /// In a data gradient, each phase has pixels of y to itself. Otherwise all meet the same.
  bool phases_share_y() const { return pass != ConvPass::backward_data; }
  Index depth_taps() const { return w.shape()[3]; }
  Index kernel_side() const { return w.shape().back(); }
  Index tiles() const { return phases.front().x_grid.count(); }
  /// Of one tile, in all phases.
  Index points() const { return phases.back().first_point + phases.back().points(); }
};

}  // namespace gradine
