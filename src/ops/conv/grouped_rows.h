// How the rows of a correlation are cut into the tiles of grouped_kernels.h.
#pragma once

#include <optional>

#include "ops/conv/algorithm.h"
#include "ops/conv/grouped_kernels.h"

namespace gradine {

/// Neighbouring tiles that have one size and meet the padding alike, with what one kernel row
/// gives them.
struct Stretch {
  Index first_pixel;
  Index pixels;
  Index tiles = 1;
  std::vector<Slide> slides{};
  std::vector<Slide> singles{};
};

/// How many slides of `taps` taps and of one a kernel row takes, away from the padding.
Index count_slides(const WindowAxis& width, Index taps);

/// One line's weights for one turn are packed as [planes, kernel depth, kernel height, taps in the
/// order of the slides, line].
class RowTiles {
 public:
  struct Sizes {
    /// The channels of a line.
    Index line;
    Index planes;
    /// From one plane to the next in x.
    Index plane_stride;
    /// The taps of a slide.
    Index taps;
    /// The most pixels in a tile, and in a segment of a row.
    Index tile;
    Index segment;
  };

  /// The part of the kernel's depth and height that lies in the image, for one row of y.
  struct Inside {
    Index layers;
    Index rows;
    /// The offsets of its first kernel row.
    Index x;
    Index w;
  };

  RowTiles(const Correlation& problem, const Sizes& sizes);

  /// The offset in the problem's `w` of each packed tap.
  const std::vector<Index>& taps() const { return taps_; }
  /// Empty beyond the end of the row.
  std::span<const Stretch> segment(Index index) const;

  Inside inside(Index depth, Index height) const;
  /// Writes `slides` to `to` once for each plane and each layer of `part`.
  std::span<const Slide> repeat(const std::vector<Slide>& slides, const Inside& part,
                                Slide* to) const;
  /// From one kernel row to the next.
  Index x_pitch() const { return window_[1].dilation * x_strides_[1]; }
  Index w_pitch() const { return window_[2].kernel * sizes_.line; }

 private:
  std::vector<Stretch> cut_segment(Index first, Index last) const;
  Stretch stretch_at(Index first_pixel, Index pixels) const;
  std::optional<Slide> slide_at(const Stretch& stretch, Index position, Index taps) const;

  Window window_;
  Dims x_strides_;
  Sizes sizes_;
  /// The taps of a kernel row, as they are packed.
  std::vector<Index> order_;
  std::vector<Index> taps_;
  std::vector<std::vector<Stretch>> segments_;
};

}  // namespace gradine
