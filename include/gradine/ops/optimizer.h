// One step of an optimiser on one parameter, in place. gradine/optimizer.h drives these.
//
// What changes from step to step comes as tensors of one element, so that one plan serves a whole
// run: the learning `rate`, the `scale` that multiplies the gradient, and the number of the `step`.
#pragma once

#include <gradine/tensor.h>

namespace gradine {

/// As PyTorch's SGD without dampening.
struct GRADINE_API SgdOptions {
  /// At least 0 and less than 1, as are AdamW's betas.
  double momentum = 0.9;
  /// This times the parameter is added to its gradient.
  double weight_decay = 0;
  bool nesterov = false;
};

/// As PyTorch's AdamW.
struct GRADINE_API AdamWOptions {
  double beta1 = 0.9;
  double beta2 = 0.999;
  double epsilon = 1e-8;
  /// The parameter shrinks by this times the rate.
  double weight_decay = 0.01;
};

namespace ops {

/// Updates `w` and `velocity`, which starts as zeros.
GRADINE_API void sgd_step(const Tensor& w, const Tensor& dw, const Tensor& velocity,
                          const Tensor& rate, const Tensor& scale, const SgdOptions& options = {},
                          const Context& context = {});

/// Updates `w`, and the averages `mean` and `square` of the gradient, which start as zeros. The
/// first step is number 1.
GRADINE_API void adamw_step(const Tensor& w, const Tensor& dw, const Tensor& mean,
                            const Tensor& square, const Tensor& rate, const Tensor& scale,
                            const Tensor& step, const AdamWOptions& options = {},
                            const Context& context = {});

/// Moves `average` towards `w` by this `share` of the way: a step of an exponential moving average.
GRADINE_API void ema_step(const Tensor& average, const Tensor& w, const Tensor& share,
                          const Context& context = {});

}  // namespace ops
}  // namespace gradine
