// Cuts a convolution's output positions into boxes, which are the rows or the depth of a product.
#pragma once

#include <map>

#include "ops/conv/cpu/box.h"

namespace gradine {

class SpatialTiles {
 public:
  /// All boxes but the last hold a multiple of `images` images.
  SpatialTiles(const Shape& x, const Window& window, Index most_pixels, Index images = 1);

  Index count() const { return counts_.product(); }
  SpatialTile box(Index index) const;
  /// Only the last box along an axis is shorter than the first.
  SpatialTile largest() const { return {{}, box_extents_}; }
  SpatialTile smallest() const { return box(count() - 1); }
  Index images() const { return images_; }
  /// True if each box's positions follow each other in row-major order.
  bool boxes_are_ranges() const;

 private:
  Index images_;
  Pixel outputs_;
  Pixel box_extents_{};
  Shape counts_;
};

/// The offsets of each box's pixels from its first, in row-major order. In a box with a multiple of
/// `boxes.images()` images, that many equal parts take turns, so they stay a fixed distance apart.
class PixelOffsets {
 public:
  PixelOffsets() = default;
  PixelOffsets(const SpatialTiles& boxes, const Pixel& strides);

  std::span<const Index> operator[](const SpatialTile& box) const {
    return by_extents_.at(box.extents);
  }

 private:
  std::map<Pixel, std::vector<Index>> by_extents_;
};

}  // namespace gradine
