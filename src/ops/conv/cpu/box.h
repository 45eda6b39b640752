// Spatial tiles, or boxes for short: ranges of images, depth, height and width in a channels-last
// tensor.
#pragma once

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

}  // namespace gradine
