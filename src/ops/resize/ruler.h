// Where on the input each output of a resize lies, and what it reads there.
#pragma once

#include <gradine/ops/resize.h>

#include <cmath>

#include "backends/host_device.h"
#include "core/range.h"

namespace gradine {

/// One spatial axis.
struct Ruler {
  /// True if an output has more than a cell's two inputs, or weights that need normalising.
  constexpr bool has_filter() const { return antialias || mode == Interpolation::cubic; }

  /// A coordinate that never falls as `output` rises. It is whole in the nearest modes, and without
  /// a filter it is from 0 to `in` - 1.
  GRADINE_HOST_DEVICE double operator()(Index output) const {
    const auto o = static_cast<double>(output);
    const auto last = static_cast<double>(in - 1);
    if (align_corners) return out > 1 ? o * last / static_cast<double>(out - 1) : 0;
    if (has_filter()) return (o + 0.5) * ratio - 0.5;
    if (mode == Interpolation::linear) {
      if (in == out) return o;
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

  /// An output reads the inputs that are nearer than this.
  constexpr double radius() const { return (mode == Interpolation::cubic ? 2 : 1) * stretch(); }
  constexpr double stretch() const { return antialias && ratio > 1 ? ratio : 1; }

  /// Those inputs, as if the axis had no ends.
  GRADINE_HOST_DEVICE Range taps(Index output) const {
    const double at = (*this)(output);
    if (!has_filter()) return {static_cast<Index>(at), static_cast<Index>(std::ceil(at)) + 1};
    return {static_cast<Index>(std::floor(at - radius())) + 1,
            static_cast<Index>(std::ceil(at + radius()))};
  }

  /// The inputs of an output. There is at least one, and neither end falls as `output` rises.
  GRADINE_HOST_DEVICE Range inputs(Index output) const {
    const Range all = taps(output);
    return {std::clamp<Index>(all.begin, 0, in - 1), std::clamp<Index>(all.end, 1, in)};
  }

  /// A bound on their number.
  Index most_inputs() const {
    if (!has_filter()) return std::min<Index>(mode == Interpolation::linear ? 2 : 1, in);
    return static_cast<Index>(std::min<double>(2 * radius() + 2, in));
  }

  /// Sets a weight for each of them.
  template <class T>
  GRADINE_HOST_DEVICE void weigh(Index output, T* weights) const {
    const double at = (*this)(output);
    const Range all = taps(output);
    const Range own = inputs(output);
    const auto sum = [&](Index begin, Index end) {
      double total = 0;
      for (Index tap = begin; tap < end; ++tap) total += filter(static_cast<double>(tap) - at);
      return total;
    };
    const Range counted = exclude_outside ? own : all;
    const double total = has_filter() ? sum(counted.begin, counted.end) : 1;
    for (Index i = own.begin; i < own.end; ++i) {
      // The taps beyond an edge read the input at that edge.
      const double weight =
          sum(i == own.begin ? counted.begin : i, i + 1 == own.end ? counted.end : i + 1);
      weights[i - own.begin] = static_cast<T>(total != 0 ? weight / total : weight);
    }
  }

  GRADINE_HOST_DEVICE double filter(double distance) const {
    const double d = std::abs(distance) / stretch();
    if (mode != Interpolation::cubic) return 1 - d;
    const double a = cubic_coefficient;
    return d <= 1 ? ((a + 2) * d - (a + 3)) * d * d + 1 : a * (d - 1) * (d - 2) * (d - 2);
  }

  Index in = 1;
  Index out = 1;
  /// Inputs to an output.
  double ratio = 1;
  Interpolation mode = Interpolation::nearest;
  bool align_corners = false;
  bool antialias = false;
  bool exclude_outside = false;
  double cubic_coefficient = 0;
};

inline double scale_of(const ResizeOptions& options, int spatial_axis) {
  const std::vector<double>& factors = options.scale.factors;
  return factors[factors.size() == 1 ? 0 : spatial_axis];
}

/// The ruler of a logical axis, between shapes that have passed the checks.
inline Ruler ruler_of(const ResizeOptions& options, const Shape& x, const Shape& y, int axis) {
  const Index in = x[axis];
  const Index out = y[axis];
  if (options.antialias && in == out) return {in, out, 1, Interpolation::linear};
  double ratio = options.scale.factors.empty() ? static_cast<double>(in) / static_cast<double>(out)
                                               : 1 / scale_of(options, axis - 2);
  if (options.align_corners) ratio = out > 1 ? (in - 1.0) / (out - 1.0) : 0;
  return {in,
          out,
          ratio,
          options.mode,
          options.align_corners && !options.antialias,
          options.antialias,
          options.exclude_outside.value_or(options.antialias),
          options.cubic_coefficient.value_or(options.antialias ? -0.5 : -0.75)};
}

}  // namespace gradine
