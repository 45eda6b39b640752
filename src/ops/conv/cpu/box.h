// Spatial tiles, or boxes for short: ranges of images, depth, height and width in a channels-last
// tensor.
#pragma once

#include <map>
#include <numeric>

#include "cpu/gemm/blocks.h"
#include "cpu/simd/prefetch_queue.h"
#include "ops/common/window.h"

namespace gradine {

/// Image, depth, height, width.
using Pixel = std::array<Index, 1 + kSpatialAxes>;

struct SpatialTile {
  Pixel first{};
  Pixel extents{};

  /// Sets the range of one spatial axis.
  void set(int axis, Index from, Index count) {
    first[axis + 1] = from;
    extents[axis + 1] = count;
  }
  Index pixels() const { return extents[0] * extents[1] * extents[2] * extents[3]; }
};

/// The strides between the pixels of a tensor [N, C, depth, height, width].
inline Pixel pixel_strides(const Spec& spec) {
  return {spec.strides()[0], spec.strides()[2], spec.strides()[3], spec.strides()[4]};
}

inline Index offset_of(const Pixel& pixel, const Pixel& strides) {
  return std::inner_product(pixel.begin(), pixel.end(), strides.begin(), Index{0});
}

/// Calls `visit` with the offset of each of the box's rows, in row-major order.
template <class Visit>
void for_each_row(const SpatialTile& box, const Pixel& strides, const Visit& visit) {
  const Index origin = offset_of(box.first, strides);
  for (Index n = 0; n < box.extents[0]; ++n) {
    for (Index d = 0; d < box.extents[1]; ++d) {
      for (Index h = 0; h < box.extents[2]; ++h) visit(origin + offset_of({n, d, h, 0}, strides));
    }
  }
}

/// Writes the offset of each of the box's pixels, plus `origin`, in row-major order.
inline void list_offsets(const SpatialTile& box, const Pixel& strides, Index* offsets,
                         Index origin = 0) {
  const Index width = box.extents.back();
  const Index step = strides.back();
  for_each_row(box, strides, [&](Index row) {
    std::generate_n(offsets, width,
                    [at = origin + row - step, step]() mutable { return at += step; });
    offsets += width;
  });
}

/// The same as a table, for a box of these extents at the origin.
inline std::vector<Index> offsets_in(const Pixel& extents, const Pixel& strides) {
  const SpatialTile box{{}, extents};
  std::vector<Index> offsets(box.pixels());
  list_offsets(box, strides, offsets.data());
  return offsets;
}

/// Queues for prefetch some channels of the box's pixels.
inline void queue_prefetch(const Run& run, const Buffer& data, const SpatialTile& box,
                           const Block& channels, PrefetchQueue& prefetches) {
  const Pixel strides = pixel_strides(data);
  const Index element = size_of(data.dtype());
  const std::byte* const first = run.at(data, channels.first);
  for_each_row(box, strides, [&](Index row) {
    prefetches.add_rows(first + row * element, box.extents.back(), strides.back() * element,
                        channels.count * element);
  });
}

/// Cuts a convolution's output positions into boxes, which are the rows or the depth of a product.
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
