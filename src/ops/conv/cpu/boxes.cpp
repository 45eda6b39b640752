#include "ops/conv/cpu/boxes.h"

#include "cpu/gemm/tables.h"

namespace gradine {

SpatialTiles::SpatialTiles(const Shape& x, const Window& window, Index most_pixels, Index images)
    : images_(images), outputs_{x[0], window[0].out, window[1].out, window[2].out} {
  // Under a kernel with height, a wider box would be so flat that its patch is mostly border.
  // With a picture's few channels that costs little, and whole rows are read and written in place.
  constexpr Index kFewChannels = 4;
  constexpr Index kBoxWidth = 32;
  Index room = most_pixels / images;
  for (int axis = kSpatialAxes; axis > 0; --axis) {
    const bool is_narrow =
        axis == kSpatialAxes && x[1] > kFewChannels && window[1].kernel > 1 && window[1].out > 1;
    box_extents_[axis] = even_part(outputs_[axis], is_narrow ? kBoxWidth : room);
    room /= box_extents_[axis];
  }
  box_extents_[0] = std::clamp<Index>(x[0], 1, images * even_part(ceil_div(x[0], images), room));
  for (int axis = 0; axis <= kSpatialAxes; ++axis) {
    counts_.push_back(ceil_div(outputs_[axis], box_extents_[axis]));
  }
}

SpatialTile SpatialTiles::box(Index index) const {
  const Dims place = unravel(index, counts_);
  SpatialTile box{};
  for (int axis = 0; axis <= kSpatialAxes; ++axis) {
    box.first[axis] = place[axis] * box_extents_[axis];
    box.extents[axis] = std::min(box_extents_[axis], outputs_[axis] - box.first[axis]);
  }
  return box;
}

bool SpatialTiles::boxes_are_ranges() const {
  int axis = 0;
  while (axis < kSpatialAxes && box_extents_[axis] == 1) ++axis;
  return std::equal(box_extents_.begin() + axis + 1, box_extents_.end(),
                    outputs_.begin() + axis + 1);
}

PixelOffsets::PixelOffsets(const SpatialTiles& boxes, const Pixel& strides) {
  if (boxes.count() == 0) return;
  const std::array kinds{boxes.largest().extents, boxes.smallest().extents};
  for_each_index(Shape::filled(1 + kSpatialAxes, 2), [&](const Dims& kind) {
    SpatialTile box;
    for (int axis = 0; axis <= kSpatialAxes; ++axis) box.extents[axis] = kinds[kind[axis]][axis];
    const auto [entry, is_new] = by_extents_.try_emplace(box.extents);
    if (!is_new) return;
    const Index parts = box.extents[0] % boxes.images() == 0 ? boxes.images() : 1;
    box.extents[0] /= parts;
    std::vector<Index> part(box.pixels());
    list_offsets(box, strides, part.data());
    entry->second = nested(part, multiples(parts, box.extents[0] * strides[0]));
  });
}

}  // namespace gradine
