#pragma once

#include <algorithm>
#include <cmath>

#include "backends/host_device.h"

namespace gradine::norm {

/// Sums of the deviations of some values from a center, and of their squares. The nearer the
/// center is to the mean, the less the variance loses to cancellation.
struct Moments {
  double count = 0;
  double center = 0;
  double sum = 0;
  double squares = 0;

  Moments& operator+=(const Moments& other) {
    if (count == 0) return *this = other;
    const double shift = other.center - center;
    squares += other.squares + shift * (2 * other.sum + other.count * shift);
    sum += other.sum + other.count * shift;
    count += other.count;
    return *this;
  }

  /// Of no values, the mean and the variance are 0.
  constexpr double mean() const { return center + sum * share(); }
  constexpr double variance() const {
    return std::max((squares - sum * sum * share()) * share(), 0.0);
  }

 private:
  constexpr double share() const { return 1 / std::max(count, 1.0); }
};

/// A center for `Moments` from three of the values. It is their median, so one outlier is harmless.
template <class T>
constexpr T center_of(T a, T b, T c) {
  return std::max(std::min(a, b), std::min(std::max(a, b), c));
}

GRADINE_HOST_DEVICE inline double inverse_deviation_of(double variance, double epsilon) {
  return 1 / std::sqrt(variance + epsilon);
}

/// The sums of g and of g·(x - mean), where g is a gradient.
struct Slopes {
  double sum = 0;
  double product = 0;

  constexpr Slopes& operator+=(const Slopes& other) {
    sum += other.sum;
    product += other.product;
    return *this;
  }
};

/// out = (x - center)·slope + offset, plus dy·gain where there is a dy.
template <class T>
struct Affine {
  T center{};
  T slope{};
  T offset{};
  T gain{};
};

/// (x - mean)·slope + offset. What the mean loses in rounding to `T` goes into the offset.
template <class T>
constexpr Affine<T> normalizer(double mean, double slope, double offset) {
  const auto center = static_cast<T>(mean);
  return {center, static_cast<T>(slope), static_cast<T>(offset + (center - mean) * slope)};
}

/// dx = r·(g - mean(g) - r²·(x - mean)·mean(g·(x - mean))) for `count` values that share their
/// statistics, where r is the inverse deviation and g = dy·scale. The gain leaves out the scale.
template <class T>
constexpr Affine<T> differentiator(const Slopes& slopes, double count, T mean, T r) {
  const double share = r / count;
  return {mean, static_cast<T>(-slopes.product * share * r * r),
          static_cast<T>(-slopes.sum * share), r};
}

}  // namespace gradine::norm
