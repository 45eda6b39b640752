#include "ops/loss/gpu/kernels.h"

#include "gpu/kernels/map-inl.h"

namespace gradine::gpu {

template <class T>
GRADINE_DEVICE std::array<T, 1> LossTerm<T>::operator()(const std::array<T, 2>& inputs) const {
  const auto [p, t] = inputs;
  const T size = std::abs(p - t);
  if (loss == Loss::mse) return {size * size};
  if (loss == Loss::smooth_l1) return {size < beta ? size / 2 * (size / beta) : size - beta / 2};
  if (loss == Loss::binary_cross_entropy) {
    const auto floored = [](T logarithm) { return Greatest()(logarithm, T{-100}); };
    return {(t - 1) * floored(std::log1p(-p)) - t * floored(std::log(p))};
  }
  // ln(1 + eᵖ) − p·t, with the linear part taken out of the logarithm.
  return {std::fma(p > 0 ? 1 - t : -t, p, std::log1p(std::exp(-std::abs(p))))};
}

template <class T>
GRADINE_DEVICE std::array<T, 2> LossSlopes<T>::operator()(const std::array<T, 3>& inputs) const {
  const T p = inputs[0];
  const T t = inputs[1];
  const T dy = inputs[2] / divisor;
  if (loss == Loss::binary_cross_entropy) {
    return {dy * (p - t) / Greatest()(p * (1 - p), static_cast<T>(1e-12)),
            -dy * std::log(p / (1 - p))};
  }
  if (loss == Loss::with_logits) return {dy * (1 / (1 + std::exp(-p)) - t), -p * dy};

  T slope = 2 * (p - t);
  if (loss == Loss::smooth_l1) {
    const T sign = p == t ? 0 : std::copysign(T{1}, p - t);
    slope = std::abs(p - t) >= beta ? sign : (p - t) / beta;
  }
  return {slope * dy, -slope * dy};
}

template <class T>
GRADINE_DEVICE void CheckProbabilities<T>::operator()(const Thread& thread) const {
  const Index first = thread.global() * kFloat4Size;
  for (const T value : load_float4(values, first, float4_count(first, count))) {
    if (!(value >= 0 && value <= 1)) report(thread, bad_value, value);
  }
}

KernelTable loss_kernels() {
  return real_kernels<CheckProbabilities>() + map_kernels<LossTerm, LossSlopes>();
}

}  // namespace gradine::gpu
