// The six operators as one problem.
#pragma once

#include "core/index.h"
#include "ops/common/sampling.h"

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

  constexpr Index pixels() const { return down.size * across.size; }
  constexpr Index bins() const { return down.bins * across.bins; }
  constexpr Index groups() const { return down.groups * across.groups; }
  constexpr Index parts() const { return down.parts * across.parts; }
  Shape pooled_shape() const { return {boxes, channels, down.bins, across.bins}; }
};

}  // namespace gradine::roi
