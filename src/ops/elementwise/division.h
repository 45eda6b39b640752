// Python's floor division and remainder of floating numbers, for every back end.
#pragma once

#include <cmath>

#include "backends/host_device.h"

namespace gradine::elementwise {

/// True if C's remainder `rest` has another sign than the divisor, so that Python's differs.
template <class T>
constexpr bool rounds_differently(T rest, T divisor) {
  return rest != 0 && (rest < 0) != (divisor < 0);
}

template <class T>
GRADINE_HOST_DEVICE T floored_remainder(T a, T b) {
  const T rest = std::fmod(a, b);
  return rounds_differently(rest, b) ? rest + b : rest;
}

/// The quotient that goes with `std::fmod`. Truncating `a / b` would be one off where that rounds
/// up to a whole number, as 1 / 0.1 does.
template <class T>
GRADINE_HOST_DEVICE T truncated_quotient(T a, T b) {
  return b == 0 ? a / b : std::rint((a - std::fmod(a, b)) / b);
}

template <class T>
GRADINE_HOST_DEVICE T floored_quotient(T a, T b) {
  if (b == 0) return a / b;
  const T rest = std::fmod(a, b);
  return std::rint((a - rest) / b) - (rounds_differently(rest, b) ? 1 : 0);
}

}  // namespace gradine::elementwise
