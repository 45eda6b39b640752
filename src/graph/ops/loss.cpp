#include <gradine/ops/loss.h>

#include "graph/backward_operator.h"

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

std::vector<graph::Rule> graph::loss_rules() {
  return {
      {"mse_loss", from_both_inputs},
      {"smooth_l1_loss", from_both_inputs},
      {"binary_cross_entropy", from_both_inputs},
      {"binary_cross_entropy_with_logits", from_both_inputs},
  };
}

}  // namespace gradine
