// What every back end of non-maximum suppression shares.
#pragma once

#include <algorithm>
#include <cmath>
#include <limits>
#include <string_view>

namespace gradine {

inline constexpr std::string_view kBadNmsBox =
    "row {} of boxes is ({}, {}, {}, {}), expected finite coordinates";

/// The greatest `T` that is not above `value`, so that a `T` exceeds both or neither.
template <class T>
T rounded_down(double value) {
  constexpr double kMost = std::numeric_limits<T>::max();
  const auto nearest = static_cast<T>(std::clamp(value, -kMost, kMost));
  return nearest > value ? std::nextafter(nearest, -std::numeric_limits<T>::infinity()) : nearest;
}

}  // namespace gradine
