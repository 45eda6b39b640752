// The Dice loss, as a decomposition into sums.
#include "ops/loss/dice.h"

#include <gradine/ops/reduce.h>

#include "ops/common/loss_reduction.h"
#include "ops/common/term.h"
#include "ops/families.h"
#include "ops/loss/cpu/probabilities.h"
#include "ops/loss/reference.h"
#include "runtime/broadcast.h"
#include "runtime/call.h"

namespace gradine {
namespace dice {
namespace {

/// Checks what the forward and the backward pass share, and returns the shape of the loss.
Shape result_shape(const Inference& call) {
  const auto& options = call.options<DiceLossOptions>();
  name_of(options.reduction);
  require_magnitude("smoothing", options.smoothing);
  const Shape& whole = call.inputs[0].shape();
  call.expect_shape(1, whole);
  const Dims axes = mask_axes(options, whole.size());
  Shape shape;
  for (int axis = 0; axis < whole.size() && options.reduction == LossReduction::none; ++axis) {
    if (std::ranges::count(axes, axis) == 0) shape.push_back(whole[axis]);
  }
  return shape;
}

void infer_loss(Inference& call) { call.deduce(0, result_shape(call), call.compute_type()); }

void infer_gradients(Inference& call) {
  call.expect_shape(2, result_shape(call));
  for (const std::size_t i : {0, 1}) call.deduce_like(i, call.inputs[i].shape(), call.inputs[i]);
}

/// A value for each mask, whose axes keep an extent of 1.
struct Masks {
  /// 1 / (Σ p + Σ t + smoothing), or 0 in place of 1 / 0.
  Term inverse;
  Term losses;
  /// What each loss is multiplied by in the result.
  double share;
};

Masks masks_of(const Planner& plan, const Term& p, const Term& t) {
  const auto& options = plan.options<DiceLossOptions>();
  const Dims axes = mask_axes(options, p.buffer().rank());
  const Term sizes = p.sum(axes) + t.sum(axes);
  const Term inverse = (sizes + options.smoothing).inverse_or_zero();
  const Index count = options.reduction == LossReduction::mean ? sizes.buffer().count() : 1;
  return {inverse, (sizes - (p * t).sum(axes) * 2) * inverse, 1.0 / std::max<Index>(count, 1)};
}

template <class T>
void plan_on_cpu(Planner& plan) {
  const Buffer prediction = probabilities<T>(plan, 0);
  add_loss(plan, prediction, probabilities<T>(plan, 1));
}

/// The slope of a mask's loss along p is (1 − loss − 2·t)·inverse, and likewise along t.
void decompose_gradients(Planner& plan) {
  const std::array inputs{Term(plan, plan.input(0)), Term(plan, plan.input(1))};
  const auto [inverse, losses, share] = masks_of(plan, inputs[0], inputs[1]);
  const Buffer dy = plan.input(2);
  const Buffer spread = dy.rank() == 0 ? dy : with_unit_axes(plan, dy, losses.buffer().shape());
  const Term factor = inverse * Term(plan, spread) * share;
  for (const std::size_t i : {0, 1}) {
    if (!plan.output(i)) continue;
    const Term gradient = inputs[1 - i] * (factor * -2) + (factor - factor * losses);
    plan.copy(gradient.buffer(), plan.output(i));
  }
}

}  // namespace

Dims mask_axes(const DiceLossOptions& options, int rank) {
  if (!options.axes.empty()) return resolve_axes(options.axes, rank);
  require(rank >= 2, "prediction has {} axes, expected 2 or more, or the option axes", rank);
  return part_of(identity_order(rank), 1);
}

void add_loss(Planner& plan, const Buffer& prediction, const Buffer& target) {
  const auto& options = plan.options<DiceLossOptions>();
  const Masks masks = masks_of(plan, {plan, prediction}, {plan, target});
  const bool reduces = options.reduction != LossReduction::none;
  plan.call("sum", {(masks.losses * masks.share).buffer()}, {plan.output(0)},
            ReduceOptions{.axes = reduces ? Dims() : mask_axes(options, prediction.rank())});
}

std::vector<Operator> operators() {
  const std::vector<Option> options{{"reduction", &DiceLossOptions::reduction},
                                    {"axes", &DiceLossOptions::axes},
                                    {"smoothing", &DiceLossOptions::smoothing}};
  const Port prediction{.name = "prediction", .data = "uniform:0.02,0.98"};
  const Port target{.name = "target", .data = prediction.data};
  return {
      {.name = "dice_loss",
       .doc = {"1 - (2·Σ p·t + smoothing) / (Σ p + Σ t + smoothing) for each mask.\n\n"
               "The prediction p and the target t are from 0 to 1. The sums are over `axes`, by "
               "default all but the first."},
       .inputs = {prediction, target},
       .outputs = {{"y"}},
       .options = options,
       .infer = infer_loss,
       .implementations = {{"sums", by_type(plan_on_cpu<float>, plan_on_cpu<double>)}},
       .reference = reference::dice_loss,
       .gradient = {{"dice_loss_backward",
                     {"prediction", "target", "dy"},
                     {"dprediction", "dtarget"}}},
       .examples = {"prediction=3x37 target=3x37",
                    "prediction=2x5x3x2:nhwc target=2x5x3x2 axes=0,2,3 reduction=none"}},
      {.name = "dice_loss_backward",
       .backward_of = "dice_loss",
       .doc = {"The gradients of `dice_loss`."},
       .results = "LossGradients",
       .inputs = {prediction, target, {.name = "dy", .takes_number = true, .default_number = 1}},
       .outputs = {gradient_port("dprediction"), optional_port("dtarget")},
       .options = options,
       .infer = infer_gradients,
       .decomposition = decompose_gradients,
       .reference = reference::dice_loss,
       .examples = {"prediction=3x37 target=3x37 dy=scalar dprediction=auto dtarget=auto",
                    "prediction=2x5x6 target=2x5x6 dy=5 dprediction=auto axes=0,-1 smoothing=0 "
                    "reduction=none"}}};
}

}  // namespace dice

Tensor ops::dice_loss(const Tensor& prediction, const Tensor& target, const Output& y,
                      const DiceLossOptions& options, const Context& context) {
  return call(families::loss, "dice_loss", {prediction, target}, {y}, options, context)[0];
}

ops::LossGradients ops::dice_loss_backward(const Tensor& prediction, const Tensor& target,
                                           const Tensor& dy, const Output& dprediction,
                                           const Output& dtarget, const DiceLossOptions& options,
                                           const Context& context) {
  const auto results = call(families::loss, "dice_loss_backward", {prediction, target, dy},
                            {dprediction, dtarget}, options, context);
  return {results[0], results[1]};
}

}  // namespace gradine
