// The plain part of a window, which kernels for a GPU include too.
#pragma once

#include <array>

#include "core/index.h"

namespace gradine {

/// Tap `t` of output `o` meets input `o * stride + t * dilation - pad_begin`.
struct WindowAxis {
  Index in = 1;
  Index out = 1;
  Index kernel = 1;
  Index stride = 1;
  Index dilation = 1;
  Index pad_begin = 0;
  Index pad_end = 0;

  constexpr Index input_at(Index output, Index tap) const {
    return output * stride + tap * dilation - pad_begin;
  }
  /// From the first tap to the last, both included.
  constexpr Index reach() const { return (kernel - 1) * dilation + 1; }
};

/// Depth, height and width. A problem with fewer axes has leading ones of extent 1, so every
/// kernel is written once, for three.
inline constexpr int kSpatialAxes = 3;
using Window = std::array<WindowAxis, kSpatialAxes>;

/// One f32 accumulator errs by about 1e-6 over this many terms. Larger windows are summed in f64.
inline constexpr Index kMostF32Sources = 4096;

}  // namespace gradine
