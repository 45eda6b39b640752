// The transforms of Winograd's minimal filtering, on six points an axis: 0, ±1/√2, ±√2 and ∞. These
// lose about a third as much accuracy as 0, ±1, ±2 and ∞, in as many operations.
//
// With E for the evaluation of a polynomial at the points, and Bᵀ for the transposed interpolation,
//
//     y = Eᵀ(Bᵀx ⊙ Ew)    and    dw = Eᵀ(Bᵀx ⊙ Edy)
//
// along each axis, where a tile of x is 6 long and those of w and y are 7 long together.
//
// At stride 2, the outer two of three taps meet every other input, on the five points 0, ±1, 2 and
// ∞. The middle tap meets the inputs between those, which are their own points. So four outputs
// take 5 + 4 products in place of 12, and the weights still have 5 + 1 points.
#pragma once

#include "core/index.h"
#include "runtime/isa.h"

namespace gradine {

inline constexpr int kWinogradSide = 6;
inline constexpr int kWinogradPoints = kWinogradSide * kWinogradSide;
/// The sides that a tile of w or of y may have.
inline constexpr int kSmallestTile = 2;
inline constexpr int kLargestTile = 5;
/// The side of a tile of outputs in a phase at stride 2.
inline constexpr int kPhaseSide = 4;

/// A square of pixels. Those outside the tensor are read as zero, and not written.
struct WinogradTile {
  /// Of the top left pixel, which may lie outside.
  Index offset;
  /// A bit for each row and each column that lies inside.
  std::uint8_t rows;
  std::uint8_t columns;
};

/// A set of a tile's pixels, in which bit `i * kBitsARow + j` stands for row `i` and column `j`.
using PixelSet = std::uint64_t;
inline constexpr int kBitsARow = 8;

/// The pixels that lie in one of the rows and one of the columns whose bits are set.
constexpr PixelSet pixel_set(unsigned rows, unsigned columns) {
  // The product has a copy of `rows` every 7 bits, which puts bit i of copy i at bit 8i.
  const PixelSet first_column = rows * 0x8'1020'4081ULL & 0x0101'0101'0101ULL;
  return first_column * columns;
}

/// How points lie in scratch. Channel `c` of tile `t` at point `p` is at
/// `p * point_stride + t * tile_stride + c / panel * panel_stride + c % panel`, where `panel` is
/// the GEMM's. They are read and written in whole vectors.
struct Points {
  Index point_stride = 0;
  Index tile_stride = 0;
  Index panel_stride = 0;
  Index count = kWinogradPoints;

  Index size() const { return point_stride * count; }
};

/// The largest magnitudes that transforms have read, or NaN where they met one. That of channel `c`
/// in tile `t` is at `t * tile_stride + c`, so with a stride of 0 it is over all tiles. They are
/// read and written in whole vectors.
template <class T>
struct Peaks {
  /// Null if they are not wanted.
  T* data = nullptr;
  Index tile_stride = 0;

  T* at(Index tile, Index channel) const {
    return data != nullptr ? data + tile * tile_stride + channel : nullptr;
  }
};

/// Tiles of a tensor with contiguous channels, and their points.
template <class T>
struct Transform {
  static constexpr Index kMostChannels = 256;

  T* pixels = nullptr;
  Index row_stride = 0;
  Index column_stride = 0;
  std::span<const WinogradTile> tiles{};
  Index channels = 0;
  T* points = nullptr;
  Points layout{};
  /// Added to the pixels that are written, unless it is null.
  const T* bias = nullptr;
  Peaks<T> peaks{};
  /// Adds to the pixels, and ignores the bias. Only phases with a single tap along an axis can.
  bool accumulates = false;
};

template <class T>
struct WinogradKernels {
  using Kernel = void(const Transform<T>&);

  /// Between the pixels and the points of one phase.
  struct ForData {
    /// Bᵀ for x and E for dy, from pixels to points.
    Kernel* interpolate;
    Kernel* evaluate;
    /// Eᵀ, from points to y.
    Kernel* project;
  };
  /// E for w, and Eᵀ for dw.
  struct ForWeights {
    Kernel* evaluate;
    Kernel* project;
  };

  /// At stride 1, by the side of the kernel less `kSmallestTile`.
  std::array<ForData, kLargestTile - kSmallestTile + 1> data;
  std::array<ForWeights, kLargestTile - kSmallestTile + 1> weights;
  /// At stride 2, for 1 x 1, 2 x 1 and 2 x 2 taps. They are there in f32 alone.
  std::array<ForData, 3> phases{};
  ForWeights strided_weights{};

  static const WinogradKernels& get(Isa isa);
};

}  // namespace gradine
