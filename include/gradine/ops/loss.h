// Losses that compare a prediction with a target of the same shape, element by element.
//
// A mean or a sum has no axes, and is f32 at every precision, or f64 if an input is. The `dy` of a
// backward call has the shape of the loss.
#pragma once

#include <gradine/ops/loss_reduction.h>
#include <gradine/output.h>
#include <gradine/var.h>

namespace gradine {

struct LossOptions {
  LossReduction reduction = LossReduction::mean;
};

struct SmoothL1Options {
  LossReduction reduction = LossReduction::mean;
  /// Finite, and 0 or more. With 0 this is the L1 loss.
  double beta = 1;
};

namespace ops {

/// One that was skipped, by passing `{}` for it, is `Tensor()`.
struct LossGradients {
  Tensor dprediction;
  Tensor dtarget;
};

/// (prediction − target)²
GRADINE_API Tensor mse_loss(const Tensor& prediction, const Tensor& target, const Output& y = {},
                            const LossOptions& options = {}, const Context& context = {});
GRADINE_API LossGradients mse_loss_backward(const Tensor& prediction, const Tensor& target,
                                            const Tensor& dy, const Output& dprediction = make(),
                                            const Output& dtarget = {},
                                            const LossOptions& options = {},
                                            const Context& context = {});

/// With d = |prediction − target|: d² / (2·beta) below beta, and d − beta / 2 from there on.
GRADINE_API Tensor smooth_l1_loss(const Tensor& prediction, const Tensor& target,
                                  const Output& y = {}, const SmoothL1Options& options = {},
                                  const Context& context = {});
GRADINE_API LossGradients smooth_l1_loss_backward(const Tensor& prediction, const Tensor& target,
                                                  const Tensor& dy,
                                                  const Output& dprediction = make(),
                                                  const Output& dtarget = {},
                                                  const SmoothL1Options& options = {},
                                                  const Context& context = {});

/// −t·ln p − (1 − t)·ln(1 − p), with neither logarithm below −100. A prediction p or a target t
/// that is not from 0 to 1 is an error.
GRADINE_API Tensor binary_cross_entropy(const Tensor& prediction, const Tensor& target,
                                        const Output& y = {}, const LossOptions& options = {},
                                        const Context& context = {});
GRADINE_API LossGradients binary_cross_entropy_backward(const Tensor& prediction,
                                                        const Tensor& target, const Tensor& dy,
                                                        const Output& dprediction = make(),
                                                        const Output& dtarget = {},
                                                        const LossOptions& options = {},
                                                        const Context& context = {});

/// The same with p = sigmoid(prediction), without overflow or a limit on the logarithms.
GRADINE_API Tensor binary_cross_entropy_with_logits(const Tensor& prediction, const Tensor& target,
                                                    const Output& y = {},
                                                    const LossOptions& options = {},
                                                    const Context& context = {});
GRADINE_API LossGradients binary_cross_entropy_with_logits_backward(
    const Tensor& prediction, const Tensor& target, const Tensor& dy,
    const Output& dprediction = make(), const Output& dtarget = {}, const LossOptions& options = {},
    const Context& context = {});

}  // namespace ops

/// Each expression computes what the kernel of its name does.
GRADINE_API Var mse_loss(const Var& prediction, const Var& target, const LossOptions& options = {});
GRADINE_API Var smooth_l1_loss(const Var& prediction, const Var& target,
                               const SmoothL1Options& options = {});
GRADINE_API Var binary_cross_entropy(const Var& prediction, const Var& target,
                                     const LossOptions& options = {});
GRADINE_API Var binary_cross_entropy_with_logits(const Var& prediction, const Var& target,
                                                 const LossOptions& options = {});

}  // namespace gradine
