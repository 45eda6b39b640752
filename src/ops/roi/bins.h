// Where boxes, bins and samples lie along one axis. Every back end must evaluate these formulas as
// they stand, in `T`, to agree on the side of an edge where a sample falls.
#pragma once

#include <cmath>

#include "core/range.h"
#include "ops/roi/pooling.h"

namespace gradine::roi {

/// A box along one axis, in pixels.
template <class T>
struct Side {
  T start;
  T length;
};

/// `low` and `high` are the box's coordinates, as `rois` has them.
template <class T>
GRADINE_HOST_DEVICE Side<T> side_of(const Pooling& pooling, T low, T high) {
  const auto scaled = [&](T coordinate) {
    return std::clamp<T>(coordinate * static_cast<T>(pooling.spatial_scale), T(-kFarthest),
                         T(kFarthest));
  };
  const auto between = [](T start, T end, T least) {
    return Side<T>{start, std::max(end - start, least)};
  };
  constexpr T kHalf = 0.5;
  switch (pooling.method) {
    case Method::centres:
      if (!pooling.aligned) return between(scaled(low), scaled(high), 1);
      return between(scaled(low) - kHalf, scaled(high) - kHalf, -INFINITY);
    case Method::corners:
      return between(scaled(std::round(low)) - kHalf, scaled(std::round(high) + 1) - kHalf, T(0.1));
    case Method::average: return between(std::round(scaled(low)), std::round(scaled(high)), 1);
    case Method::maximum: break;
  }
  return between(std::round(scaled(low)), std::round(scaled(high)) + 1, 1);
}

/// The whole pixels of a bin. An average never reads the last one, as in torchvision.
template <class T>
GRADINE_HOST_DEVICE Range pixels_of(const Pooling& pooling, const PoolingAxis& axis, Side<T> side,
                                    Index bin) {
  const Index limit =
      pooling.method == Method::maximum || axis.size == 0 ? axis.size : axis.size - 1;
  const auto clipped = [&](T edge) {
    return static_cast<Index>(std::clamp<double>(edge + side.start, 0, limit));
  };
  const T step = side.length / static_cast<T>(axis.bins);
  return {clipped(std::floor(static_cast<T>(bin) * step)),
          clipped(std::ceil(static_cast<T>(bin + 1) * step))};
}

/// Evenly spaced samples. They run backwards if the box is inverted.
template <class T, class Count = Index>
struct Samples {
  Count count;
  T origin;
  T phase;
  T length;
  T divisor;

  template <class Integer>
  constexpr T operator[](Integer i) const {
    return origin + (static_cast<T>(i) + phase) * length / divisor;
  }
};

/// The samples of a bin that `offset` moves.
template <class T>
GRADINE_HOST_DEVICE Samples<T> samples_of(const Pooling& pooling, const PoolingAxis& axis,
                                          Side<T> side, Index bin, T offset) {
  const auto bins = static_cast<T>(axis.bins);
  const auto scale = static_cast<T>(pooling.offset_scale);
  const T shift = is_finite(offset) ? scale * offset * side.length : offset;
  Index count = pooling.samples;
  if (pooling.method == Method::corners) {
    const T origin = side.start + static_cast<T>(bin) * side.length / bins + shift;
    return {count, origin, 0, side.length, bins * static_cast<T>(count)};
  }
  const T step = side.length / bins;
  if (count <= 0) {
    const Index most = std::max(Index{kMostSamples}, axis.size);
    count = static_cast<Index>(std::clamp<double>(std::ceil(step), 0, most));
  }
  return {count, side.start + shift + static_cast<T>(bin) * step, 0.5, step, static_cast<T>(count)};
}

/// The part whose offset moves a bin. MXNet finds it in f32 whatever the data's type.
constexpr Index part_of_bin(const Pooling& pooling, const PoolingAxis& axis, Index bin) {
  if (pooling.method != Method::corners) return axis.parts == 1 ? 0 : bin;
  const float part =
      static_cast<float>(bin) / static_cast<float>(axis.bins) * static_cast<float>(axis.parts);
  return std::min(static_cast<Index>(part), axis.parts - 1);
}

/// The bins that read the channels of a group. There may be none.
constexpr Range bins_of_group(const PoolingAxis& axis, Index group) {
  return {ceil_div(group * axis.bins, axis.groups), ceil_div((group + 1) * axis.bins, axis.groups)};
}

}  // namespace gradine::roi
