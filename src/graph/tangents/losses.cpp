// The tangent of a loss is that of each of its terms, reduced as they are.
#include <gradine/ops/elementwise.h>
#include <gradine/ops/indexing.h>
#include <gradine/ops/layout.h>
#include <gradine/ops/logic.h>
#include <gradine/ops/loss.h>
#include <gradine/ops/reduce.h>
#include <gradine/ops/softmax.h>

#include "graph/tangent.h"

namespace gradine::graph {
namespace {

/// Along the prediction, and along the target.
using Slopes = std::array<Var, 2>;

template <class Options>
TangentFunction loss_with(Slopes (*slopes_at)(const Var& p, const Var& target, const Options&)) {
  return in_full_precision([=](const Tangent& t) {
    const auto& options = t.options<Options>();
    const Slopes slopes = slopes_at(t.operand("prediction"), t.operand("target"), options);
    Var terms = plus(times(t.along("prediction"), slopes[0]), times(t.along("target"), slopes[1]));
    if (options.reduction == LossReduction::none) return terms;
    return options.reduction == LossReduction::sum ? sum(terms) : mean(terms);
  });
}

Slopes mse_slopes(const Var& p, const Var& target, const LossOptions&) {
  return {2 * (p - target), 2 * (target - p)};
}

Slopes smooth_l1_slopes(const Var& p, const Var& target, const SmoothL1Options& options) {
  const Var error = p - target;
  Var slope = apply("abs_backward", {detach(error), filled_like(error, 1)});
  if (options.beta > 0) slope = where(less(abs(error), options.beta), error / options.beta, slope);
  return {slope, -slope};
}

Slopes probability_slopes(const Var& p, const Var& target, const LossOptions&) {
  // The kernel's bound, which keeps the slope finite at 0 and at 1.
  constexpr double kLeastVariance = 1e-12;
  return {(p - target) / clip(p * (1 - p), {.min = kLeastVariance}), log(1 - p) - log(p)};
}

Slopes logit_slopes(const Var& p, const Var& target, const LossOptions&) {
  return {sigmoid(p) - target, -p};
}

/// The loss is linear in the logarithms of the probabilities, so it is taken of their tangent.
Var cross_entropy_tangent(const Tangent& t) {
  const auto& options = t.options<CrossEntropyOptions>();
  const Var v = t.along("logits");
  const ReduceOptions classes{.axes = 1, .keep_dims = true};
  const Var logarithms = v - sum(softmax(t.operand("logits"), {.axis = 1}) * v, classes);
  const Var smoothed = mean(logarithms, classes);

  const Var labels =
      apply("reshape", {t.operand("labels")}, {}, {like(cast(smoothed, DType::i64))});
  const Var counts = not_equal(labels, static_cast<double>(options.ignore_index));
  const Var hits = gather_elements(logarithms, where(counts, labels, 0), 1);
  const Var terms =
      where(counts, (options.label_smoothing - 1) * hits - options.label_smoothing * smoothed, 0);
  if (options.reduction == LossReduction::none) return sum(terms, {.axes = 1});
  if (options.reduction == LossReduction::sum) return sum(terms);
  return sum(terms) / sum(where(counts, filled_like(terms, 1), 0));
}

}  // namespace

std::vector<TangentRule> loss_tangents() {
  return {
      {"mse_loss_backward", loss_with(mse_slopes)},
      {"smooth_l1_loss_backward", loss_with(smooth_l1_slopes)},
      {"binary_cross_entropy_backward", loss_with(probability_slopes)},
      {"binary_cross_entropy_with_logits_backward", loss_with(logit_slopes)},
      {"cross_entropy_backward", in_full_precision(cross_entropy_tangent)},
  };
}

}  // namespace gradine::graph
