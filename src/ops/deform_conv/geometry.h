// The checked sizes of a deformable convolution.
#pragma once

#include "ops/common/window.h"

namespace gradine::deform_conv {

/// The fifth input is the bias going forward, and dy going backward.
enum Inputs : std::uint8_t { kX, kOffsets, kMask, kW, kBias, kDy = kBias };
enum Gradients : std::uint8_t { kDx, kDoffsets, kDmask, kDw, kDbias };

struct Geometry {
  /// Throws `InvalidArgument` unless x, offsets, w and the options agree.
  explicit Geometry(const Signature& call);

  Index taps() const { return rows.kernel * columns.kernel; }
  /// In one image.
  Index in_pixels() const { return rows.in * columns.in; }
  Index out_pixels() const { return rows.out * columns.out; }
  /// The channels and the filters of one group.
  Index group_channels() const { return channels / groups; }
  Index group_filters() const { return filters / groups; }
  /// The shape of `planes` values for each output pixel.
  Shape maps(Index planes) const { return {images, planes, rows.out, columns.out}; }

  Index images;
  Index channels;
  Index filters;
  Index groups;
  Index offset_groups;
  WindowAxis rows;
  WindowAxis columns;
};

}  // namespace gradine::deform_conv
