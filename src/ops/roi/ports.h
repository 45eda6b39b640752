// The tensors of the six operators, and the checks on their values.
#pragma once

#include "ops/roi/pooling.h"
#include "runtime/ports.h"

namespace gradine::roi {

/// The one of `items` at the port of this name, or one that is false.
template <class Item>
Item at_port(const std::vector<Port>& ports, const std::vector<Item>& items,
             std::string_view name) {
  const auto port = find_port(ports, name);
  return port ? items[*port] : Item();
}

inline Spec input_named(const Signature& call, std::string_view name) {
  return at_port(call.op->inputs, call.inputs, name);
}

/// Checks the options and the shapes. `image` is that of x, or of dx where there is no x.
Pooling checked_pooling(const Signature& call, const Shape& image);
/// The same for a problem whose outputs have been deduced.
Pooling pooling_of(const Signature& call);

/// The faults that show only in the data.
inline constexpr std::string_view kBadImage =
    "row {} of rois names image {}, expected a whole number in [0, {})";
inline constexpr std::string_view kBadCorners =
    "row {} of rois has the corners ({}, {}, {}, {}), expected finite ones";
inline constexpr std::string_view kBadArgmax =
    "argmax holds {} for row {} of rois, expected -1 to {}";

/// Throws `InvalidArgument` for the first bad row of row-major `rois`.
template <class T>
void check_boxes(const T* rois, const Pooling& pooling) {
  for (Index row = 0; row < pooling.boxes; ++row) {
    const T* const box = rois + row * kBoxValues;
    require(is_image_index(box[0], pooling.images), kBadImage, row, box[0], pooling.images);
    require(has_finite_corners(box + 1), kBadCorners, row, box[1], box[2], box[3], box[4]);
  }
}

/// Throws `InvalidArgument` unless `position` is -1 or a pixel.
inline void check_argmax(Index position, Index row, const Pooling& pooling) {
  require(position >= -1 && position < pooling.pixels(), kBadArgmax, position, row,
          pooling.pixels() - 1);
}

}  // namespace gradine::roi
