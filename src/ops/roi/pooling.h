// The six operators as one problem.
#pragma once

#include "ops/sampling.h"
#include "ops/signature.h"

namespace gradine::roi {

/// How a bin becomes a value.
enum class Method : std::uint8_t {
  centres,  ///< The mean of samples at the centres of a grid: ROI align.
  corners,  ///< The mean of those at its corners that lie in the image: deformable PS pooling.
  average,  ///< The mean of whole pixels.
  maximum,  ///< The greatest of whole pixels.
};

/// The values in a row of `rois`.
inline constexpr Index kBoxValues = 5;

/// Coordinates are clamped to this once they are scaled, so that no extent or position overflows.
inline constexpr double kFarthest = 0x1p100;

/// The most samples along an axis of a bin, unless the image is longer still.
inline constexpr Index kMostSamples = 1 << 16;

/// What differs between the vertical axis and the horizontal one.
struct PoolingAxis {
  Index size = 0;  ///< Of the image.
  Index bins = 1;
  Index groups = 1;  ///< Of bins that read the same channels.
  Index parts = 1;   ///< Of bins that share an offset.
};

struct Pooling {
  Method method = Method::centres;
  double spatial_scale = 1;
  /// Along an axis of a bin. 0 or less for one a pixel.
  Index samples = 0;
  bool aligned = true;
  /// The fraction of its box by which an offset of 1 moves a bin.
  double offset_scale = 0;

  Index images = 0;
  Index boxes = 0;
  /// Of the output.
  Index channels = 0;
  Index classes = 1;
  PoolingAxis down{};
  PoolingAxis across{};

  Index pixels() const { return down.size * across.size; }
  Index bins() const { return down.bins * across.bins; }
  Index groups() const { return down.groups * across.groups; }
  Index parts() const { return down.parts * across.parts; }
  Shape pooled_shape() const { return {boxes, channels, down.bins, across.bins}; }
};

/// The position of the port of this name. The operators differ in the ports that they have.
inline std::optional<std::size_t> find_port(const std::vector<Port>& ports, std::string_view name) {
  const auto found = std::ranges::find(ports, name, &Port::name);
  if (found == ports.end()) return {};
  return found - ports.begin();
}

/// The one of `items` at the port of this name, or one that is false.
template <class Item>
Item at_port(const std::vector<Port>& ports, const std::vector<Item>& items,
             std::string_view name) {
  const auto port = find_port(ports, name);
  return port ? items[*port] : Item();
}

/// Throws `InvalidArgument` for the first bad row of row-major `rois`.
template <class T>
void check_boxes(const T* rois, const Pooling& pooling) {
  for (Index row = 0; row < pooling.boxes; ++row) {
    const T* const box = rois + row * kBoxValues;
    require(is_image_index(box[0], pooling.images),
            "row {} of rois names image {}, expected a whole number in [0, {})", row, box[0],
            pooling.images);
    require(has_finite_corners(box + 1),
            "row {} of rois has the corners ({}, {}, {}, {}), expected finite ones", row, box[1],
            box[2], box[3], box[4]);
  }
}

/// Throws `InvalidArgument` unless `position` is -1 or a pixel.
inline void check_argmax(Index position, Index row, const Pooling& pooling) {
  require(position >= -1 && position < pooling.pixels(),
          "argmax holds {} for row {} of rois, expected -1 to {}", position, row,
          pooling.pixels() - 1);
}

}  // namespace gradine::roi
