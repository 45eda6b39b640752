// Bilinear sampling and box checking, for every back end.
//
// A bilinear sample is the product of one linear sample an axis, so all of this is per axis. The
// functions call no library, and convert a position to an integer only once it is known to lie in
// the image. `T` is the type of the coordinates: float, or double for f64 data. `Pixel`
// numbers the pixels of an axis.
#pragma once

#include <cstdint>
#include <type_traits>

#include "backends/host_device.h"

namespace gradine {

template <class T>
GRADINE_HOST_DEVICE constexpr bool is_nan(T value) {
  return value != value;  // NOLINT(misc-redundant-expression)
}

template <class T>
GRADINE_HOST_DEVICE constexpr bool is_finite(T value) {
  return value * 0 == 0;
}

/// The two pixels of an axis that a sample reads. Its value is
/// `low_weight * x[low] + high_weight * x[high]`, and the slopes give its derivative in the
/// position in the same way. Both pixels are in range, unless the axis is empty.
template <class T, class Pixel = std::int64_t>
struct Neighbours {
  Pixel low = 0;
  Pixel high = 0;
  T low_weight = 0;
  T high_weight = 0;
  T low_slope = 0;
  T high_slope = 0;
  /// False for a sample outside the image, of which all other members are zero.
  bool counts = false;

  /// A position that is NaN counts, and turns all that it touches into NaN.
  GRADINE_HOST_DEVICE static constexpr Neighbours poisoned(T nan) {
    return {0, 0, nan, nan, nan, nan, true};
  }
};

/// Deformable convolution's rule: zeros surround the image, so a sample has a value in (-1, size).
/// At a whole position the slope is the one to the right, which makes -1 count for its slope
/// alone. A neighbour that lies outside has no weight and no slope, and names the other one's
/// pixel.
template <class T, class Pixel = std::int64_t>
GRADINE_HOST_DEVICE constexpr Neighbours<T, Pixel> zero_padded_neighbours(
    T position, std::type_identity_t<Pixel> size) {
  if (size == 0 || position < -1 || position >= static_cast<T>(size)) return {};
  if (is_nan(position)) return Neighbours<T, Pixel>::poisoned(position);
  if (position < 0) return {0, 0, 0, position + 1, 0, 1, true};
  const auto low = static_cast<Pixel>(position);
  const T fraction = position - static_cast<T>(low);
  if (low + 1 >= size) return {size - 1, size - 1, 1 - fraction, 0, -1, 0, true};
  return {low, low + 1, 1 - fraction, fraction, -1, 1, true};
}

/// ROI align's rule: a sample counts in [-1, size], and is clamped into the image. At a whole
/// position the slope is the one to the right.
template <class T, class Pixel = std::int64_t>
GRADINE_HOST_DEVICE constexpr Neighbours<T, Pixel> clamped_neighbours(
    T position, std::type_identity_t<Pixel> size) {
  if (size == 0 || position < -1 || position > static_cast<T>(size)) return {};
  if (position < 0) return {0, 0, 1, 0, 0, 0, true};
  if (position >= static_cast<T>(size - 1)) return {size - 1, size - 1, 1, 0, 0, 0, true};
  return zero_padded_neighbours<T, Pixel>(position, size);
}

/// Deformable PS ROI pooling's rule: a sample counts in [-0.5, size - 0.5], is clamped into the
/// image, and reads its floor and its ceiling. A whole position thus has no slope.
template <class T, class Pixel = std::int64_t>
GRADINE_HOST_DEVICE constexpr Neighbours<T, Pixel> floor_and_ceiling(
    T position, std::type_identity_t<Pixel> size) {
  if (position < T{-0.5} || position > static_cast<T>(size) - T{0.5}) return {};
  const Neighbours<T, Pixel> pair = clamped_neighbours<T, Pixel>(position, size);
  if (pair.counts && pair.high_weight == 0) return {pair.low, pair.low, 1, 0, 0, 0, true};
  return pair;
}

/// True if none of x1, y1, x2, y2 is infinite or NaN.
template <class T>
GRADINE_HOST_DEVICE constexpr bool has_finite_corners(const T* corners) {
  return is_finite(corners[0]) && is_finite(corners[1]) && is_finite(corners[2]) &&
         is_finite(corners[3]);
}

/// True if `image`, the first value of a row of `rois`, is a whole number in [0, images).
template <class T>
GRADINE_HOST_DEVICE constexpr bool is_image_index(T image, std::int64_t images) {
  return image >= 0 && image < static_cast<T>(images) &&
         image == static_cast<T>(static_cast<std::int64_t>(image));
}

}  // namespace gradine
