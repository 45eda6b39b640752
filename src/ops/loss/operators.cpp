#include <gradine/ops/loss.h>

#include "cpu/engines/map_sum.h"
#include "ops/common/loss_reduction.h"
#include "ops/families.h"
#include "ops/loss/cpu/kernels.h"
#include "ops/loss/cpu/probabilities.h"
#include "ops/loss/dice.h"
#include "ops/loss/reference.h"
#include "ops/loss/settings.h"
#include "runtime/broadcast.h"
#include "runtime/call.h"

namespace gradine {
namespace {

/// Checks what the forward and the backward pass share, and returns the shape of the loss.
Shape checked_loss_shape(const Inference& call) {
  const LossSettings settings = settings_of(call);
  const LossReduction reduction = settings.reduction;
  require(reduction <= LossReduction::none, "reduction is {}, expected mean, sum or none",
          static_cast<int>(reduction));
  require_magnitude("beta", settings.beta);
  require_magnitude("gamma", settings.gamma);
  if (const auto* const focal = std::any_cast<FocalLossOptions>(&call.any_options)) {
    require(focal->alpha <= 1, "alpha is {}, expected 0 to 1, or a negative number for no weights",
            focal->alpha);
  }
  call.expect_shape(1, call.inputs[0].shape());
  return reduction == LossReduction::none ? call.inputs[0].shape() : Shape();
}

void infer_forward(Inference& call) {
  const Shape shape = checked_loss_shape(call);
  const Spec& prediction = call.inputs[0];
  const DType wide = call.compute_type();
  if (settings_of(call).reduction != LossReduction::none) {
    call.deduce(0, shape, wide);
    return;
  }
  const DType promoted = prediction.dtype() == call.inputs[1].dtype() ? prediction.dtype() : wide;
  call.deduce(0, shape, call.stored(promoted), prediction.layout().dense());
}

void infer_backward(Inference& call) {
  call.expect_shape(2, checked_loss_shape(call));
  for (const std::size_t i : {0, 1}) call.deduce_like(i, call.inputs[i].shape(), call.inputs[i]);
}

MapConstants constants_of(const Planner& plan, Loss loss) {
  const LossSettings settings = settings_of(plan.signature());
  if (loss != Loss::focal) return {settings.beta};
  return {settings.gamma, settings.weights[0], settings.weights[1]};
}

template <class T>
void plan_forward(Planner& plan, Loss loss) {
  const auto input = [&](std::size_t i) {
    return loss == Loss::binary_cross_entropy ? probabilities<T>(plan, i) : plan.input(i);
  };
  const std::vector<Buffer> inputs{input(0), input(1)};
  const Buffer y = plan.output(0);
  add_map_sum<T>(plan, LossKernels<T>::get(plan.isa())[loss].loss, inputs, inputs[0],
                 stretched_axes(y.shape(), inputs[0].shape()), y, constants_of(plan, loss),
                 divisor_of(plan.signature()));
}

template <class T>
void plan_backward(Planner& plan, Loss loss) {
  const double divisor = divisor_of(plan.signature());
  const Buffer dy = divisor == 1 ? plan.input(2) : divided<T>(plan, plan.input(2), divisor);
  const auto& gradients = LossKernels<T>::get(plan.isa())[loss].gradients;
  for (std::size_t i = 0; i < gradients.size(); ++i) {
    if (!plan.output(i)) continue;
    add_map<T>(plan, gradients[i], {plan.input(0), plan.input(1), dy}, {plan.output(i)},
               constants_of(plan, loss));
  }
}

/// What sets one loss apart from the others.
struct Description {
  Loss loss;
  std::string_view forward;
  Doc doc;
  std::string_view backward;
  Doc backward_doc;
  void (*reference)(const Arrays&);
  /// The checker's data.
  std::string_view prediction = "normal";
  std::string_view target = "normal";
};

constexpr std::string_view kProbable = "uniform:0.02,0.98";

constexpr std::array<Description, 5> kLosses{{
    {Loss::mse,
     "mse_loss",
     {"(prediction - target)²."},
     "mse_loss_backward",
     {"The gradients of `mse_loss`."},
     reference::mse_loss},
    {Loss::smooth_l1,
     "smooth_l1_loss",
     {"With d = |prediction - target|: d² / (2·beta) below beta, and d - beta / 2 from there on."},
     "smooth_l1_loss_backward",
     {"The gradients of `smooth_l1_loss`."},
     reference::smooth_l1_loss},
    {Loss::binary_cross_entropy,
     "binary_cross_entropy",
     {"-t·ln p - (1 - t)·ln(1 - p), for a prediction p and a target t from 0 to 1."},
     "binary_cross_entropy_backward",
     {"The gradients of `binary_cross_entropy`."},
     reference::binary_cross_entropy,
     kProbable,
     kProbable},
    {Loss::with_logits,
     "binary_cross_entropy_with_logits",
     {"`binary_cross_entropy` of sigmoid(prediction), without overflow."},
     "binary_cross_entropy_with_logits_backward",
     {"The gradients of `binary_cross_entropy_with_logits`."},
     reference::binary_cross_entropy_with_logits,
     "normal:0,4",
     kProbable},
    {Loss::focal,
     "sigmoid_focal_loss",
     {"`binary_cross_entropy_with_logits`, weighted towards the elements that are wrong.\n\n"
      "The weight is the probability of the wrong answer to the power `gamma`, times `alpha` for "
      "a target of 1 and 1 - `alpha` for a target of 0. A negative `alpha` leaves out the latter."},
     "sigmoid_focal_loss_backward",
     {"The gradients of `sigmoid_focal_loss`."},
     reference::sigmoid_focal_loss,
     "normal:0,4",
     kProbable},
}};

std::vector<Option> options_of(Loss loss) {
  if (loss == Loss::focal) {
    return {{"reduction", &FocalLossOptions::reduction},
            {"alpha", &FocalLossOptions::alpha},
            {"gamma", &FocalLossOptions::gamma}};
  }
  if (loss != Loss::smooth_l1) return {{"reduction", &LossOptions::reduction}};
  return {{"reduction", &SmoothL1Options::reduction}, {"beta", &SmoothL1Options::beta}};
}

using LossPlan = void(Planner&, Loss);

Implementation planned(LossPlan* f32, LossPlan* f64, Loss loss) {
  return {"map", by_type([=](Planner& plan) { f32(plan, loss); },
                         [=](Planner& plan) { f64(plan, loss); })};
}

Operator forward(const Description& what) {
  return {.name = what.forward,
          .doc = what.doc,
          .inputs = {{.name = "prediction", .data = what.prediction},
                     {.name = "target", .data = what.target}},
          .outputs = {{"y"}},
          .options = options_of(what.loss),
          .infer = infer_forward,
          .implementations = {planned(plan_forward<float>, plan_forward<double>, what.loss)},
          .reference = what.reference,
          .gradient = {{what.backward, {"prediction", "target", "dy"}, {"dprediction", "dtarget"}}},
          .examples = {"prediction=3x37 target=3x37 reduction=mean",
                       "prediction=19 target=19 reduction=sum",
                       "prediction=2x5x3x2:nhwc target=2x5x3x2 reduction=none"}};
}

Operator backward(const Description& what) {
  Operator op = forward(what);
  op.name = what.backward;
  op.backward_of = what.forward;
  op.doc = what.backward_doc;
  op.results = "LossGradients";
  op.gradient = {};
  op.inputs.push_back({.name = "dy", .takes_number = true, .default_number = 1});
  op.outputs = {gradient_port("dprediction"), optional_port("dtarget")};
  op.infer = infer_backward;
  op.implementations = {planned(plan_backward<float>, plan_backward<double>, what.loss)};
  op.examples = {
      "prediction=3x37 target=3x37 dy=scalar dprediction=auto dtarget=auto reduction=mean",
      "prediction=19 target=19 dy=19 dprediction=auto reduction=none"};
  return op;
}

ops::LossGradients gradients_of(const std::vector<Tensor>& results) {
  return {results[0], results[1]};
}

}  // namespace

std::vector<Operator> loss_operators() {
  std::vector<Operator> operators;
  for (const Description& loss : kLosses) {
    operators.push_back(forward(loss));
    operators.push_back(backward(loss));
  }
  std::ranges::move(dice::operators(), std::back_inserter(operators));
  return operators;
}

Tensor ops::mse_loss(const Tensor& prediction, const Tensor& target, const Output& y,
                     const LossOptions& options, const Context& context) {
  return call(families::loss, "mse_loss", {prediction, target}, {y}, options, context)[0];
}

ops::LossGradients ops::mse_loss_backward(const Tensor& prediction, const Tensor& target,
                                          const Tensor& dy, const Output& dprediction,
                                          const Output& dtarget, const LossOptions& options,
                                          const Context& context) {
  return gradients_of(call(families::loss, "mse_loss_backward", {prediction, target, dy},
                           {dprediction, dtarget}, options, context));
}

Tensor ops::smooth_l1_loss(const Tensor& prediction, const Tensor& target, const Output& y,
                           const SmoothL1Options& options, const Context& context) {
  return call(families::loss, "smooth_l1_loss", {prediction, target}, {y}, options, context)[0];
}

ops::LossGradients ops::smooth_l1_loss_backward(const Tensor& prediction, const Tensor& target,
                                                const Tensor& dy, const Output& dprediction,
                                                const Output& dtarget,
                                                const SmoothL1Options& options,
                                                const Context& context) {
  return gradients_of(call(families::loss, "smooth_l1_loss_backward", {prediction, target, dy},
                           {dprediction, dtarget}, options, context));
}

Tensor ops::binary_cross_entropy(const Tensor& prediction, const Tensor& target, const Output& y,
                                 const LossOptions& options, const Context& context) {
  return call(families::loss, "binary_cross_entropy", {prediction, target}, {y}, options,
              context)[0];
}

ops::LossGradients ops::binary_cross_entropy_backward(
    const Tensor& prediction, const Tensor& target, const Tensor& dy, const Output& dprediction,
    const Output& dtarget, const LossOptions& options, const Context& context) {
  return gradients_of(call(families::loss, "binary_cross_entropy_backward",
                           {prediction, target, dy}, {dprediction, dtarget}, options, context));
}

Tensor ops::binary_cross_entropy_with_logits(const Tensor& prediction, const Tensor& target,
                                             const Output& y, const LossOptions& options,
                                             const Context& context) {
  return call(families::loss, "binary_cross_entropy_with_logits", {prediction, target}, {y},
              options, context)[0];
}

ops::LossGradients ops::binary_cross_entropy_with_logits_backward(
    const Tensor& prediction, const Tensor& target, const Tensor& dy, const Output& dprediction,
    const Output& dtarget, const LossOptions& options, const Context& context) {
  return gradients_of(call(families::loss, "binary_cross_entropy_with_logits_backward",
                           {prediction, target, dy}, {dprediction, dtarget}, options, context));
}

Tensor ops::sigmoid_focal_loss(const Tensor& prediction, const Tensor& target, const Output& y,
                               const FocalLossOptions& options, const Context& context) {
  return call(families::loss, "sigmoid_focal_loss", {prediction, target}, {y}, options, context)[0];
}

ops::LossGradients ops::sigmoid_focal_loss_backward(const Tensor& prediction, const Tensor& target,
                                                    const Tensor& dy, const Output& dprediction,
                                                    const Output& dtarget,
                                                    const FocalLossOptions& options,
                                                    const Context& context) {
  return gradients_of(call(families::loss, "sigmoid_focal_loss_backward", {prediction, target, dy},
                           {dprediction, dtarget}, options, context));
}

}  // namespace gradine
