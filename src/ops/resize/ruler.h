// Where on the input each output of a resize lies.
#pragma once

#include <gradine/ops/resize.h>

#include <cmath>

#include "backends/host_device.h"
#include "core/index.h"

namespace gradine {

/// One spatial axis.
struct Ruler {
  /// A coordinate from 0 to `in` - 1 that never falls as `output` rises. It is whole unless the
  /// mode is linear.
  GRADINE_HOST_DEVICE double operator()(Index output) const {
    const auto o = static_cast<double>(output);
    const auto last = static_cast<double>(in - 1);
    if (mode == Interpolation::linear) {
      if (in == out) return o;
      if (align_corners) return out > 1 ? o * last / static_cast<double>(out - 1) : 0;
      return std::clamp((o + 0.5) * ratio - 0.5, 0.0, last);
    }
    // PyTorch picks the neighbour in f32, which cannot count the halves of longer axes.
    constexpr Index kLongestInF32 = Index{1} << 23;
    const double start = mode == Interpolation::nearest_exact ? o + 0.5 : o;
    const double coordinate = std::max(in, out) > kLongestInF32
                                  ? start * ratio
                                  : static_cast<float>(start) * static_cast<float>(ratio);
    return std::min(std::floor(coordinate), last);
  }

  Index in = 1;
  Index out = 1;
  /// Inputs to an output.
  double ratio = 1;
  Interpolation mode = Interpolation::nearest;
  bool align_corners = false;
};

inline double scale_of(const ResizeOptions& options, int spatial_axis) {
  const std::vector<double>& factors = options.scale.factors;
  return factors[factors.size() == 1 ? 0 : spatial_axis];
}

/// The ruler of a logical axis, between shapes that have passed the checks.
inline Ruler ruler_of(const ResizeOptions& options, const Shape& x, const Shape& y, int axis) {
  const double ratio = options.scale.factors.empty()
                           ? static_cast<double>(x[axis]) / static_cast<double>(y[axis])
                           : 1 / scale_of(options, axis - 2);
  return {x[axis], y[axis], ratio, options.mode, options.align_corners};
}

}  // namespace gradine
