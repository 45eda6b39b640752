// What detectors and segmenters train with: the overlap of boxes, and the focal and Dice losses.
#include <gradine/ops/box.h>
#include <gradine/ops/elementwise.h>
#include <gradine/ops/layout.h>
#include <gradine/ops/logic.h>
#include <gradine/ops/loss.h>
#include <gradine/ops/reduce.h>
#include <gradine/ops/slicing.h>

#include "graph/tangent.h"
#include "ops/box/formula.h"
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

/// An expression and its tangent.
struct Moving {
  Moving operator+(const Moving& b) const { return {value + b.value, tangent + b.tangent}; }
  Moving operator-(const Moving& b) const { return {value - b.value, tangent - b.tangent}; }

  /// The tangent of this over `whole` + epsilon.
  Var tangent_over(const Moving& whole, double epsilon) const {
    const Var divisor = whole.value + epsilon;
    return ratio_or_zero(tangent - ratio_or_zero(value, divisor) * whole.tangent, divisor);
  }

  Var value;
  Var tangent;
};

using MovingBox = std::array<Moving, 4>;

Moving moving_maximum(const Moving& a, const Moving& b) {
  const Var at_tie = (a.tangent + b.tangent) / 2;
  return {maximum(a.value, b.value), where(greater(a.value, b.value), a.tangent,
                                           where(less(a.value, b.value), b.tangent, at_tie))};
}

Moving moving_minimum(const Moving& a, const Moving& b) {
  const Moving negated = moving_maximum({-a.value, a.tangent}, {-b.value, b.tangent});
  return {-negated.value, negated.tangent};
}

Moving moving_area(const MovingBox& box) {
  const auto length = [&](int axis) {
    const Moving span = box[axis + 2] - box[axis];
    const Var is_empty = less(span.value, 0);
    return Moving{where(is_empty, 0, span.value), where(is_empty, 0, span.tangent)};
  };
  const Moving width = length(0);
  const Moving height = length(1);
  return {width.value * height.value, width.tangent * height.value + width.value * height.tangent};
}

/// Each coordinate is [..., N, 1], or if the boxes lie `across`, [..., 1, N].
MovingBox moving_boxes(const Tangent& t, std::string_view name, bool across) {
  const Var all = t.operand(name);
  const Var directions = t.along(name) ? t.along(name) : filled_like(all, 0);
  const auto coordinate = [&](const Var& of, Index i) {
    const Var column = slice(of, {.axes = -1, .begin = i, .end = i + 1});
    return across ? permute(column, joined(identity_order(of.spec().rank() - 2), {-1, -2}))
                  : column;
  };
  MovingBox box;
  for (int i = 0; i < 4; ++i) box[i] = {coordinate(all, i), coordinate(directions, i)};
  return box;
}

Var overlap_tangent(const Tangent& t, boxes::Measure measure) {
  const bool is_loss = measure == boxes::Measure::loss;
  const double epsilon = is_loss ? t.options<BoxLossOptions>().epsilon : 0;
  const MovingBox a = moving_boxes(t, "a", false);
  const MovingBox b = moving_boxes(t, "b", !is_loss);
  const auto area_between = [&](auto low, auto high) {
    return moving_area({low(a[0], b[0]), low(a[1], b[1]), high(a[2], b[2]), high(a[3], b[3])});
  };
  const Moving shared = area_between(moving_maximum, moving_minimum);
  const Moving either = moving_area(a) + moving_area(b) - shared;
  Var tangent = shared.tangent_over(either, epsilon);
  if (measure == boxes::Measure::iou) return tangent;
  const Moving hull = area_between(moving_minimum, moving_maximum);
  tangent = tangent - (hull - either).tangent_over(hull, epsilon);
  if (!is_loss) return tangent;
  return reduced_or_zero(-sum(tangent, {.axes = -1}), t.options<BoxLossOptions>().reduction);
}

}  // namespace

std::vector<TangentRule> detection_tangents() {
  using enum boxes::Measure;
  const auto overlap = [](boxes::Measure measure) {
    return in_full_precision([=](const Tangent& t) { return overlap_tangent(t, measure); });
  };
  return {
      {"sigmoid_focal_loss_backward", in_full_precision(focal_tangent)},
      {"dice_loss_backward", in_full_precision(dice_tangent)},
      {"box_iou_backward", overlap(iou)},
      {"generalized_box_iou_backward", overlap(generalized_iou)},
      {"generalized_box_iou_loss_backward", overlap(loss)},
  };
}

}  // namespace gradine::graph
