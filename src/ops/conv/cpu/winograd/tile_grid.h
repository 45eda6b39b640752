// Cuts the images of a tensor into Winograd's tiles.
#pragma once

#include <bitset>

#include "cpu/gemm/blocks.h"
#include "cpu/simd/prefetch_queue.h"
#include "ops/common/window.h"
#include "ops/conv/cpu/winograd/kernels.h"

namespace gradine {

/// The most rows in a task's block, and so the most tiles that are listed at a time.
inline constexpr Index kMostWinogradRows = 144;
using TileList = std::array<WinogradTile, kMostWinogradRows>;

/// Consecutive tiles, of which some may be left out.
struct TileBlock : Block {
  std::bitset<kMostWinogradRows> skipped{};

  Index kept() const { return count - static_cast<Index>(skipped.count()); }
  /// The same block with only the tiles that this one leaves out.
  TileBlock rest() const { return {{first, count}, (~skipped << spare()) >> spare()}; }

 private:
  std::size_t spare() const { return kMostWinogradRows - count; }
};

/// The tiles, numbered in row-major order, under which a window gives `step` x `step` outputs each.
/// With dilation, a tile's pixels lie that far apart and neighbouring tiles interleave. With a
/// stride they lie that far apart too, and so do the taps: the window is one phase of a kernel. The
/// window's depth is not transformed: each of its taps has tiles of its own.
class TileGrid {
 public:
  /// `data` is [N, C, depth, height, width], and is the window's input.
  TileGrid(const Buffer& data, const Window& window, Index step);

  /// The tiles along height or width.
  static Index count_along(const WindowAxis& axis, Index step);

  /// From one of a tile's pixels to the next.
  static Index spacing(const WindowAxis& axis) { return axis.stride * axis.dilation; }

  const Buffer& data() const { return data_; }
  Index count() const { return counts_.product(); }
  Index row_stride() const { return data_.strides()[3] * spacing(window_[1]); }
  Index column_stride() const { return data_.strides()[4] * spacing(window_[2]); }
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
  /// Returns the tiles that the block keeps, for which `tiles` is the storage.
  std::span<WinogradTile> list(const TileBlock& block, Index depth_tap, TileList& tiles) const;

  /// Queues all channels of the pixels from each of these tiles to the next, and returns their
  /// bytes.
  Index queue_prefetch(const Run& run, const Block& tiles, PrefetchQueue& queue) const;

 private:
  Buffer data_;
  Window window_;
  Index step_;
  Shape counts_;
};

}  // namespace gradine
