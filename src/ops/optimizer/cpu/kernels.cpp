#include "ops/optimizer/cpu/kernels.h"

#include <cmath>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/optimizer/cpu/kernels.cpp"
#include <hwy/foreach_target.h>

#include "cpu/engines/map_kernels-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gradine::HWY_NAMESPACE {
namespace {

template <class T>
void sgd(const MapSpan<T>& span) {
  const auto momentum = splat<T>(span.constants[0]);
  const auto decay = splat<T>(span.constants[1]);
  const bool nesterov = span.constants[2] != 0;
  const auto rate = splat(*span.inputs[3]);
  const auto scale = splat(*span.inputs[4]);
  map_vectors<3>(span, [&](Vec<T> w, Vec<T> dw, Vec<T> velocity) GRADINE_INLINE {
    const auto gradient = hn::MulAdd(decay, w, scale * dw);
    velocity = hn::MulAdd(momentum, velocity, gradient);
    const auto direction = nesterov ? hn::MulAdd(momentum, velocity, gradient) : velocity;
    return std::array{hn::NegMulAdd(rate, direction, w), velocity};
  });
}

template <class T>
void adamw(const MapSpan<T>& span) {
  const double beta1 = span.constants[0];
  const double beta2 = span.constants[1];
  const double rate = *span.inputs[4];
  const double step = *span.inputs[6];
  const auto epsilon = splat<T>(span.constants[2]);
  const auto shrink = splat<T>(1 - rate * span.constants[3]);
  const auto scale = splat(*span.inputs[5]);
  const auto mean_share = splat<T>(1 - beta1);
  const auto square_share = splat<T>(1 - beta2);
  const auto step_size = splat<T>(rate / (1 - std::pow(beta1, step)));
  const auto square_correction = splat<T>(1 / (1 - std::pow(beta2, step)));
  map_vectors<4>(span, [&](Vec<T> w, Vec<T> dw, Vec<T> mean, Vec<T> square) GRADINE_INLINE {
    const auto gradient = scale * dw;
    mean = hn::MulAdd(mean_share, gradient - mean, mean);
    square = hn::MulAdd(square_share, hn::MulSub(gradient, gradient, square), square);
    const auto deviation = hn::Sqrt(square * square_correction) + epsilon;
    return std::array{hn::NegMulAdd(step_size, mean / deviation, w * shrink), mean, square};
  });
}

template <class T>
void ema(const MapSpan<T>& span) {
  const auto share = splat(*span.inputs[2]);
  map_vectors<2>(span, [&](Vec<T> average, Vec<T> w)
                           GRADINE_INLINE { return hn::MulAdd(share, w - average, average); });
}

template <class T>
constexpr OptimizerKernels<T> kOptimizerKernels{sgd<T>, adamw<T>, ema<T>};

}  // namespace
}  // namespace gradine::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace gradine {
GRADINE_EXPORT_KERNELS(OptimizerKernels, kOptimizerKernels);
}  // namespace gradine
#endif
