#include "ops/optimizer/gpu/kernels.h"

#include "gpu/kernels/map-inl.h"

namespace gradine::gpu {

template <class T>
GRADINE_DEVICE std::array<T, 2> SgdStep<T>::operator()(const std::array<T, 5>& inputs) const {
  const auto [w, dw, velocity, rate, scale] = inputs;
  const T gradient = std::fma(decay, w, scale * dw);
  const T next_velocity = std::fma(momentum, velocity, gradient);
  const T direction = nesterov ? std::fma(momentum, next_velocity, gradient) : next_velocity;
  return {std::fma(-rate, direction, w), next_velocity};
}

/// By squaring, since a device without f64 has no `pow` for it. Steps have no fraction, but one
/// that is given gets the precision of `T`.
template <class T>
GRADINE_DEVICE double power(double base, double exponent) {
  const double whole = exponent > 0 && exponent < 0x1p62 ? std::floor(exponent) : 0;
  double result = std::pow(static_cast<T>(base), static_cast<T>(exponent - whole));
  for (auto bits = static_cast<Index>(whole); bits > 0; bits /= 2, base *= base) {
    if (bits % 2 == 1) result *= base;
  }
  return result;
}

template <class T>
GRADINE_DEVICE void AdamWFactors<T>::operator()(const Thread& thread) const {
  if (thread.global() > 0) return;
  const double given_rate = load(rate, 0);
  const double steps = load(step, 0);
  factors[kShrink] = static_cast<T>(1 - given_rate * decay);
  factors[kStepSize] = static_cast<T>(given_rate / (1 - power<T>(beta1, steps)));
  factors[kSquareCorrection] = static_cast<T>(1 / (1 - power<T>(beta2, steps)));
}

template <class T>
GRADINE_DEVICE std::array<T, 3> AdamWStep<T>::operator()(const std::array<T, 8>& inputs) const {
  const auto [w, dw, mean, square, scale, shrink, step_size, square_correction] = inputs;
  const T gradient = scale * dw;
  const T next_mean = std::fma(mean_share, gradient - mean, mean);
  const T next_square = std::fma(square_share, std::fma(gradient, gradient, -square), square);
  const T deviation = std::sqrt(next_square * square_correction) + epsilon;
  return {std::fma(-step_size, next_mean / deviation, w * shrink), next_mean, next_square};
}

template <class T>
GRADINE_DEVICE std::array<T, 1> EmaStep<T>::operator()(const std::array<T, 3>& inputs) const {
  const auto [average, w, share] = inputs;
  return {std::fma(share, w - average, average)};
}

KernelTable optimizer_kernels() {
  return kernels_and_batches<AdamWFactors<float>, AdamWFactors<double>>() +
         map_kernels<SgdStep, AdamWStep, EmaStep>();
}

}  // namespace gradine::gpu
