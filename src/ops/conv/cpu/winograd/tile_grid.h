// Cuts the images of a tensor into Winograd's tiles.
#pragma once

#include "ops/common/window.h"
#include "ops/conv/cpu/winograd/kernels.h"

namespace gradine {

/// The tiles, numbered in row-major order, under which a window gives `step` x `step` outputs each.
/// With dilation, a tile's pixels lie that far apart and neighbouring tiles interleave. The
/// window's depth is not transformed: each of its taps has tiles of its own.
class TileGrid {
 public:
  /// `data` is [N, C, depth, height, width], and is the window's input.
  TileGrid(const Buffer& data, const Window& window, Index step);

  /// The tiles along height or width.
  static Index count_along(const WindowAxis& axis, Index step);

  const Buffer& data() const { return data_; }
  Index count() const { return counts_.product(); }
  Index row_stride() const { return data_.strides()[3] * window_[1].dilation; }
  Index column_stride() const { return data_.strides()[4] * window_[2].dilation; }
  /// Of a tile's pixel in row `i` and column `j`.
  Index offset(const WinogradTile& tile, Index i, Index j) const {
    return tile.offset + i * row_stride() + j * column_stride();
  }
  /// Of the pixel that a bit of a `PixelSet` stands for.
  Index offset(const WinogradTile& tile, unsigned bit) const {
    return offset(tile, bit / kBitsARow, bit % kBitsARow);
  }

  /// Fills `tiles`, beginning with number `first`.
  void list(Index first, Index depth_tap, std::span<WinogradTile> tiles) const;

 private:
  Buffer data_;
  Window window_;
  Index step_;
  Shape counts_;
};

}  // namespace gradine
