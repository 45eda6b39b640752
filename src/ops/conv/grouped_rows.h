// How the rows of a correlation are cut into the tiles of grouped_kernels.h.
#pragma once

#include "ops/conv/algorithm.h"
#include "ops/conv/grouped_kernels.h"

namespace gradine {

/// The offsets of a kernel row that lies in the image.
struct KernelRow {
  Index x;
  Index w;
};

/// Neighbouring tiles that have one size and meet the padding alike.
struct Stretch {
  Index first_pixel;
  Index pixels;
  Index tiles;
  std::vector<Slide> slides;
};

/// Packed weights are [planes, kernel depth, kernel height, taps in the order of the slides, line].
class RowTiles {
 public:
  struct Sizes {
    /// The channels of a line.
    Index line;
    /// The most pixels in a tile, and in a segment of a row.
    Index tile;
    Index segment;
  };

  RowTiles(const Correlation& problem, const Sizes& sizes);

  /// Empty beyond the end of the row.
  std::span<const Stretch> segment(Index index) const;
  /// The offset in the problem's `w` of each packed tap.
  const std::vector<Index>& taps() const { return taps_; }

  /// Lists the kernel rows that lie in the image for one row of y, and returns their end.
  KernelRow* list_rows(Index depth, Index height, Index planes, Index plane_stride,
                       KernelRow* rows) const;

 private:
  /// Some of a kernel row's taps: `first, first + spacing...`
  struct Taps {
    Index first;
    Index count;
  };

  std::vector<Stretch> cut_segment(Index first, Index last, Index most_pixels) const;
  std::vector<Slide> slides_at(Index first_pixel, Index pixels) const;

  Window window_;
  Dims x_strides_;
  Index line_;
  std::vector<Taps> slides_;
  std::vector<Index> taps_;
  std::vector<std::vector<Stretch>> segments_;
};

}  // namespace gradine
