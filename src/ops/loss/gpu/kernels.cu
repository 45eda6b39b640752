#include "ops/loss/gpu/kernels.h"

#include "gpu/kernels/map-inl.h"

namespace gradine::gpu {
namespace {

/// ln(1 + eᵖ) − p·t, with the linear part taken out of the logarithm.
template <class T>
GRADINE_DEVICE T entropy_of_logit(T p, T t) {
  return std::fma(p > 0 ? 1 - t : -t, p, std::log1p(std::exp(-std::abs(p))));
}

/// The focal loss is weight·power·entropy.
template <class T>
struct FocalParts {
  GRADINE_DEVICE FocalParts(T p, T t, const Focus<T>& focus)
      : yes(1 / (1 + std::exp(-p))),
        no(1 / (1 + std::exp(p))),
        wrong(t * no + (1 - t) * yes),
        entropy(entropy_of_logit(p, t)),
        power(std::pow(wrong, focus.gamma)),
        weight(t * focus.weight_of_1 + (1 - t) * focus.weight_of_0) {}

  T yes;
  T no;
  /// The probability of the wrong answer.
  T wrong;
  T entropy;
  T power;
  T weight;
};

}  // namespace

template <class T>
GRADINE_DEVICE std::array<T, 1> LossTerm<T>::operator()(const std::array<T, 2>& inputs) const {
  const auto [p, t] = inputs;
  const T size = std::abs(p - t);
  if (loss == Loss::smooth_l1) return {size < beta ? size / 2 * (size / beta) : size - beta / 2};
  if (loss == Loss::binary_cross_entropy) {
    const auto floored = [](T logarithm) { return Greatest()(logarithm, T{-100}); };
    return {(t - 1) * floored(std::log1p(-p)) - t * floored(std::log(p))};
  }
  return {entropy_of_logit(p, t)};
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
GRADINE_DEVICE std::array<T, 1> FocalTerm<T>::operator()(const std::array<T, 2>& inputs) const {
  const FocalParts<T> at(inputs[0], inputs[1], focus);
  return {at.weight * at.power * at.entropy};
}

template <class T>
GRADINE_DEVICE std::array<T, 2> FocalSlopes<T>::operator()(const std::array<T, 3>& inputs) const {
  const auto [p, t, dy] = inputs;
  const FocalParts<T> at(p, t, focus);
  // This stands in for a power of `wrong` that may be infinite.
  const T ratio = at.wrong == 0 ? 0 : at.entropy / at.wrong;
  const T along_p =
      (1 - t) * at.yes - t * at.no + focus.gamma * (ratio * ((1 - 2 * t) * at.yes * at.no));
  const T along_t = focus.gamma * (ratio * (at.no - at.yes)) - p;
  const T common = dy / divisor * at.power;
  return {common * at.weight * along_p,
          common * ((focus.weight_of_1 - focus.weight_of_0) * at.entropy + at.weight * along_t)};
}

template <class T>
GRADINE_DEVICE void CheckProbabilities<T>::operator()(const Thread& thread) const {
  const Index first = thread.global() * kFloat4Size;
  for (const T value : load_float4(values, first, float4_count(first, count))) {
    if (!(value >= 0 && value <= 1)) report(thread, bad_value, value);
  }
}

KernelTable loss_kernels() {
  return real_kernels<CheckProbabilities>() +
         map_kernels<SquaredError, LossTerm, LossSlopes, FocalTerm, FocalSlopes>();
}

}  // namespace gradine::gpu
