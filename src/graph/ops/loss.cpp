#include <gradine/ops/loss.h>

#include "graph/apply.h"

namespace gradine {

Var mse_loss(const Var& prediction, const Var& target, const LossOptions& options) {
  return graph::apply("mse_loss", {prediction, target}, options);
}

Var smooth_l1_loss(const Var& prediction, const Var& target, const SmoothL1Options& options) {
  return graph::apply("smooth_l1_loss", {prediction, target}, options);
}

Var binary_cross_entropy(const Var& prediction, const Var& target, const LossOptions& options) {
  return graph::apply("binary_cross_entropy", {prediction, target}, options);
}

Var binary_cross_entropy_with_logits(const Var& prediction, const Var& target,
                                     const LossOptions& options) {
  return graph::apply("binary_cross_entropy_with_logits", {prediction, target}, options);
}

Var sigmoid_focal_loss(const Var& prediction, const Var& target, const FocalLossOptions& options) {
  return graph::apply("sigmoid_focal_loss", {prediction, target}, options);
}

Var dice_loss(const Var& prediction, const Var& target, const DiceLossOptions& options) {
  return graph::apply("dice_loss", {prediction, target}, options);
}

}  // namespace gradine
