// The optimisers' steps on a GPU.
#pragma once

#include "gpu/kernels/map.h"

namespace gradine::gpu {

/// From (w, dw, velocity, rate, scale), the next w and velocity.
template <class T>
struct SgdStep : MapFunction<T, 5, 2> {
  static constexpr bool kBatches = true;

  T momentum;
  T decay;
  bool nesterov;

  GRADINE_DEVICE std::array<T, 2> operator()(const std::array<T, 5>& inputs) const;
};

/// One thread computes Adam's bias corrections for all elements, in f64.
template <class T>
struct AdamWFactors {
  static constexpr bool kBatches = true;

  enum : std::uint8_t { kShrink, kStepSize, kSquareCorrection, kCount };

  double beta1;
  double beta2;
  double decay;
  Reals<T> rate;
  Reals<T> step;
  T* factors;

  GRADINE_DEVICE void operator()(const Thread& thread) const;
};

/// From (w, dw, mean, square, scale) and the factors, the next w, mean and square.
template <class T>
struct AdamWStep : MapFunction<T, 8, 3> {
  static constexpr bool kBatches = true;

  /// 1 − β₁ and 1 − β₂.
  T mean_share;
  T square_share;
  T epsilon;

  GRADINE_DEVICE std::array<T, 3> operator()(const std::array<T, 8>& inputs) const;
};

/// From (average, w, share), the next average.
template <class T>
struct EmaStep : MapFunction<T, 3, 1> {
  static constexpr bool kBatches = true;

  GRADINE_DEVICE std::array<T, 1> operator()(const std::array<T, 3>& inputs) const;
};

}  // namespace gradine::gpu
