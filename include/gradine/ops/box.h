// How much boxes overlap, as in torchvision. A box is (x1, y1, x2, y2), along the last axis.
//
// A box with x2 ≤ x1 or y2 ≤ y1 is empty: it has no area and meets nothing. A ratio of no area to
// no area is 0, and has no gradient. A NaN gives NaN in the results of its own box.
#pragma once

#include <gradine/ops/loss_reduction.h>
#include <gradine/output.h>
#include <gradine/var.h>

namespace gradine {

struct GRADINE_API BoxLossOptions {
  /// The default is torchvision's. The mean over no boxes is 0.
  LossReduction reduction = LossReduction::none;
  /// Is added to the areas that divide.
  double epsilon = 1e-7;
};

namespace ops {

/// One that was skipped, by passing `{}` for it, is `Tensor()`.
struct BoxGradients {
  Tensor da;
  Tensor db;
};

/// The intersection over the union of each box of `a`, [..., N, 4], with each of `b`, [..., M, 4],
/// as [..., N, M]. Leading axes broadcast.
GRADINE_API Tensor box_iou(const Tensor& a, const Tensor& b, const Output& y = {},
                           const Context& context = {});
GRADINE_API BoxGradients box_iou_backward(const Tensor& a, const Tensor& b, const Tensor& dy,
                                          const Output& da = make(), const Output& db = {},
                                          const Context& context = {});

/// `box_iou`, less the share of the smallest box around both that neither covers: from −1 to 1.
GRADINE_API Tensor generalized_box_iou(const Tensor& a, const Tensor& b, const Output& y = {},
                                       const Context& context = {});
GRADINE_API BoxGradients generalized_box_iou_backward(const Tensor& a, const Tensor& b,
                                                      const Tensor& dy, const Output& da = make(),
                                                      const Output& db = {},
                                                      const Context& context = {});

/// 1 − the generalised IoU of each box of `a` with the one in its place in `b`. Both are [..., 4].
/// A mean or a sum is f32 at every precision, or f64 if an input is.
GRADINE_API Tensor generalized_box_iou_loss(const Tensor& a, const Tensor& b, const Output& y = {},
                                            const BoxLossOptions& options = {},
                                            const Context& context = {});
GRADINE_API BoxGradients generalized_box_iou_loss_backward(
    const Tensor& a, const Tensor& b, const Tensor& dy, const Output& da = make(),
    const Output& db = {}, const BoxLossOptions& options = {}, const Context& context = {});

}  // namespace ops

/// As the kernels of these names.
GRADINE_API Var box_iou(const Var& a, const Var& b);
GRADINE_API Var generalized_box_iou(const Var& a, const Var& b);
GRADINE_API Var generalized_box_iou_loss(const Var& a, const Var& b,
                                         const BoxLossOptions& options = {});

}  // namespace gradine
