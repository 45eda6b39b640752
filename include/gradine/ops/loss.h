// Losses that compare a prediction with a target of the same shape.
//
// A mean or a sum has no axes, and is f32 at every precision, or f64 if an input is. The `dy` of a
// backward call has the shape of the loss.
#pragma once

#include <gradine/ops/loss_reduction.h>
#include <gradine/output.h>
#include <gradine/var.h>

namespace gradine {

struct GRADINE_API LossOptions {
  LossReduction reduction = LossReduction::mean;
};

struct GRADINE_API SmoothL1Options {
  LossReduction reduction = LossReduction::mean;
  /// Finite, and 0 or more. With 0 this is the L1 loss.
  double beta = 1;
};

/// The defaults are torchvision's.
struct GRADINE_API FocalLossOptions {
  /// The mean of no elements is 0.
  LossReduction reduction = LossReduction::none;
  /// The weight of a target of 1, where that of a 0 is 1 − alpha. If it is negative, both are 1.
  double alpha = 0.25;
  /// 0 or more. The greater it is, the less the elements count that are nearly right.
  double gamma = 2;
};

struct GRADINE_API DiceLossOptions {
  /// Of the masks' losses. The mean over no masks is 0.
  LossReduction reduction = LossReduction::mean;
  /// The axes of one mask. None means all but the first. For [N, C, H, W], {2, 3} has a mask for
  /// each class of each picture, and {0, 2, 3} one for each class of the whole batch.
  Ints axes{};
  /// 0 or more.
  double smoothing = 1;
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

/// `binary_cross_entropy_with_logits` times qᵞ and the target's weight, where q = p·(1 − t) +
/// (1 − p)·t is the probability of the wrong answer. Finite logits give finite gradients.
GRADINE_API Tensor sigmoid_focal_loss(const Tensor& prediction, const Tensor& target,
                                      const Output& y = {}, const FocalLossOptions& options = {},
                                      const Context& context = {});
GRADINE_API LossGradients sigmoid_focal_loss_backward(const Tensor& prediction,
                                                      const Tensor& target, const Tensor& dy,
                                                      const Output& dprediction = make(),
                                                      const Output& dtarget = {},
                                                      const FocalLossOptions& options = {},
                                                      const Context& context = {});

/// 1 − (2·Σ p·t + smoothing) / (Σ p + Σ t + smoothing) for each mask, or 0 where that is 0 / 0.
/// A prediction p or a target t that is not from 0 to 1 is an error.
GRADINE_API Tensor dice_loss(const Tensor& prediction, const Tensor& target, const Output& y = {},
                             const DiceLossOptions& options = {}, const Context& context = {});
GRADINE_API LossGradients dice_loss_backward(const Tensor& prediction, const Tensor& target,
                                             const Tensor& dy, const Output& dprediction = make(),
                                             const Output& dtarget = {},
                                             const DiceLossOptions& options = {},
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
GRADINE_API Var sigmoid_focal_loss(const Var& prediction, const Var& target,
                                   const FocalLossOptions& options = {});
GRADINE_API Var dice_loss(const Var& prediction, const Var& target,
                          const DiceLossOptions& options = {});

}  // namespace gradine
