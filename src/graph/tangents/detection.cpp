// What detectors and segmenters train with: the overlap of boxes, and the focal and Dice losses.
#include <gradine/ops/box.h>
#include <gradine/ops/elementwise.h>
#include <gradine/ops/layout.h>
#include <gradine/ops/logic.h>
#include <gradine/ops/loss.h>
#include <gradine/ops/reduce.h>
#include <gradine/ops/slicing.h>

#include "graph/tangent.h"
#include "ops/loss/dice.h"

namespace gradine::graph {
namespace {

/// 0 where `whole` is, and with no gradient there.
Var ratio_or_zero(const Var& part, const Var& whole) {
  const Var is_zero = equal(whole, 0);
  return where(is_zero, 0, part / where(is_zero, 1, whole));
}

/// For the losses whose mean of nothing is 0.
Var reduced_or_zero(const Var& terms, LossReduction reduction) {
  if (reduction == LossReduction::none) return terms;
  if (reduction == LossReduction::sum) return sum(terms);
  return ratio_or_zero(sum(terms), sum(filled_like(terms, 1)));
}

Var focal_tangent(const Tangent& t) {
  const auto& [reduction, alpha, gamma] = t.options<FocalLossOptions>();
  const Var p = t.operand("prediction");
  const Var target = t.operand("target");
  const Var yes = sigmoid(p);
  const Var no = sigmoid(-p);
  // Its square must not underflow. What this bound changes is smaller than the bound.
  constexpr double kLeastProbability = 1e-18;
  const Var wrong = clip(target * no + (1 - target) * yes, {.min = kLeastProbability});
  const Var entropy = binary_cross_entropy_with_logits(p, target, {LossReduction::none});
  const Var ratio = entropy / wrong;
  const double weight_slope = alpha < 0 ? 0 : 2 * alpha - 1;
  const Var weight = (alpha < 0 ? 1 : 1 - alpha) + weight_slope * target;
  const Var along_p = weight * (yes - target + gamma * (ratio * ((1 - 2 * target) * yes * no)));
  const Var along_target = weight_slope * entropy + weight * (gamma * (ratio * (no - yes)) - p);
  const Var terms =
      plus(times(t.along("prediction"), along_p), times(t.along("target"), along_target));
  return reduced_or_zero(terms * pow(wrong, gamma), reduction);
}

Var dice_tangent(const Tangent& t) {
  const auto& options = t.options<DiceLossOptions>();
  const Var p = t.operand("prediction");
  const Var target = t.operand("target");
  const ReduceOptions mask{.axes = dice::mask_axes(options, p.spec().rank())};
  const Var size = sum(p + target, mask) + options.smoothing;
  const Var score = ratio_or_zero(2 * sum(p * target, mask) + options.smoothing, size);
  const Var growth = sum(plus(t.along("prediction"), t.along("target")), mask);
  const Var gain =
      sum(plus(times(t.along("prediction"), target), times(t.along("target"), p)), mask);
  return reduced_or_zero(ratio_or_zero(score * growth - 2 * gain, size), options.reduction);
}

struct Overlap {
  Var iou;
  Var generalized;
};

/// Of boxes along the last axis.
Overlap overlap_of(const Var& a, const Var& b, double epsilon) {
  const auto low = [](const Var& box) { return slice(box, {.axes = -1, .end = 2}); };
  const auto high = [](const Var& box) { return slice(box, {.axes = -1, .begin = 2}); };
  const auto area = [](const Var& from, const Var& to) {
    const Var sides = clip(to - from, {.min = 0});
    return gather(sides, constant(0, DType::i64), -1) * gather(sides, constant(1, DType::i64), -1);
  };
  const Var inner = area(maximum(low(a), low(b)), minimum(high(a), high(b)));
  const Var outer = area(minimum(low(a), low(b)), maximum(high(a), high(b)));
  const Var either = area(low(a), high(a)) + area(low(b), high(b)) - inner;
  const Var iou = ratio_or_zero(inner, either + epsilon);
  return {iou, iou - ratio_or_zero(outer - either, outer + epsilon)};
}

/// Of each of [..., N, 4] with each of [..., M, 4].
template <Var Overlap::* kMeasure>
Var pairwise_definition(const Tangent&, const std::vector<Var>& inputs) {
  const Var rows =
      apply("reshape", {inputs[0]}, ReshapeOptions{{1, 4}, inputs[0].spec().rank() - 1});
  const Var columns =
      apply("reshape", {inputs[1]}, ReshapeOptions{{1, -1, 4}, inputs[1].spec().rank() - 2});
  return overlap_of(rows, columns, 0).*kMeasure;
}

Var box_loss_definition(const Tangent& t, const std::vector<Var>& inputs) {
  const auto& [reduction, epsilon] = t.options<BoxLossOptions>();
  return reduced_or_zero(1 - overlap_of(inputs[0], inputs[1], epsilon).generalized, reduction);
}

}  // namespace

std::vector<TangentRule> detection_tangents() {
  return {
      {"sigmoid_focal_loss_backward", in_full_precision(focal_tangent)},
      {"dice_loss_backward", in_full_precision(dice_tangent)},
      {"box_iou_backward", defined_by({"a", "b"}, pairwise_definition<&Overlap::iou>)},
      {"generalized_box_iou_backward",
       defined_by({"a", "b"}, pairwise_definition<&Overlap::generalized>)},
      {"generalized_box_iou_loss_backward", defined_by({"a", "b"}, box_loss_definition)},
  };
}

}  // namespace gradine::graph
