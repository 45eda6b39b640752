// The transforms of Winograd's minimal filtering, on six points an axis: 0, ±1/√2, ±√2 and ∞. These
// lose about a third as much accuracy as 0, ±1, ±2 and ∞, in as many operations.
//
// With E for the evaluation of a polynomial at the points, and Bᵀ for the transposed interpolation,
//
//     y = Eᵀ(Bᵀx ⊙ Ew)    and    dw = Eᵀ(Bᵀx ⊙ Edy)
//
// along each axis, where a tile of x is 6 long and those of w and y are 7 long together.
#pragma once

#include "core/index.h"
#include "simd/isa.h"

namespace gradine {

inline constexpr int kWinogradSide = 6;
inline constexpr int kWinogradPoints = kWinogradSide * kWinogradSide;
/// The sides that a tile of w or of y may have.
inline constexpr int kSmallestTile = 2;
inline constexpr int kLargestTile = 5;

/// A square of pixels. Those outside the tensor are read as zero, and not written.
struct Tile {
  /// Of the top left pixel, which may lie outside.
  Index offset;
  /// A bit for each row and each column that lies inside.
  std::uint8_t rows;
  std::uint8_t columns;
};

/// How points lie in scratch. Channel `c` of tile `t` at point `p` is at
/// `p * point_stride + t * tile_stride + c / panel * panel_stride + c % panel`, where `panel` is
/// the GEMM's. They are read and written in whole vectors.
struct Points {
  Index point_stride = 0;
  Index tile_stride = 0;
  Index panel_stride = 0;

  Index size() const { return point_stride * kWinogradPoints; }
};

/// Tiles of a tensor with contiguous channels, and their points.
template <class T>
struct Transform {
  static constexpr Index kMostChannels = 256;

  T* pixels;
  Index row_stride;
  Index column_stride;
  std::span<const Tile> tiles;
  Index channels;
  T* points;
  Points layout;
  /// Added to the pixels that are written, unless it is null.
  const T* bias;
};

template <class T>
struct WinogradKernels {
  using Kernel = void(const Transform<T>&);
  using BySide = std::array<Kernel*, kLargestTile + 1>;

  /// Bᵀ and E, from pixels to points.
  Kernel* interpolate;
  BySide evaluate;
  /// Eᵀ, from points to pixels.
  BySide project;

  static const WinogradKernels& get(Isa isa);
};

}  // namespace gradine
