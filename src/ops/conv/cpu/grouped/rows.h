// How the rows of a correlation are cut into the tiles of kernels.h.
#pragma once

#include <optional>

#include "ops/conv/cpu/algorithm.h"
#include "ops/conv/cpu/box.h"
#include "ops/conv/cpu/grouped/kernels.h"

namespace gradine {

/// Neighbouring tiles that have one size and meet the padding alike.
struct TileStretch {
  /// From the start of its segment.
  Index first_pixel;
  Index pixels;
  Index tiles = 1;
  /// [kernel depth, layer_slides], for all planes.
  std::vector<Slide> slides{};
  Index layer_slides = 0;
  /// Whether it suits the kernel for whole rows.
  bool whole_rows = false;
};

/// In a packed plane, its weights are [kernel depth, kernel height, taps in the order of the
/// slides, line].
class RowTiles {
 public:
  struct Sizes {
    /// The channels of a line.
    Index line;
    Index planes;
    /// From one plane to the next in x, and among the packed weights.
    Index plane_stride;
    Index plane_weights;
    /// The most pixels in a segment of a row.
    Index segment;
    TileLimits any;
    /// Has no taps if no such kernel suits the problem.
    TileLimits whole_rows;
  };

  RowTiles(const Correlation& problem, const Sizes& sizes);

  /// In the order in which they are packed.
  std::vector<Dims> taps() const;
  /// Empty beyond the end of the row.
  std::span<const TileStretch> segment(Index index) const;
  /// Writes the row at an image, a depth and a height, unless it lies beyond y. Returns the end.
  TileRow* add_row(const Dims& at, TileRow* to) const;

  /// From one kernel row to the next.
  Index x_pitch() const { return window_[1].dilation * x_strides_[2]; }
  Index w_pitch() const { return window_[2].kernel * sizes_.line; }

 private:
  /// Neighbouring segments that meet the padding alike share their tiles, so that a plan does not
  /// grow with the length of a row.
  struct Segments {
    Index first;
    std::vector<TileStretch> stretches;
  };

  std::vector<TileStretch> cut_segment(Index first, Index last) const;
  TileStretch stretch_at(Index first, Index last) const;
  std::vector<Slide> row_slides(Index first_pixel, Index pixels) const;
  std::optional<Slide> slide_at(Index first_pixel, Index pixels, Index position, Index taps,
                                Index stride = 1) const;

  Window window_;
  Pixel x_strides_;
  Pixel y_strides_;
  Sizes sizes_;
  /// The taps of a kernel row, as they are packed.
  std::vector<Index> order_;
  std::vector<Segments> segments_;
};

}  // namespace gradine
