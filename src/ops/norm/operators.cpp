#include <gradine/ops/norm.h>

#include "ops/families.h"
#include "ops/norm/cpu/plan.h"
#include "ops/norm/ports.h"
#include "ops/norm/reference.h"
#include "ops/norm/uncentered.h"
#include "runtime/call.h"

namespace gradine {
namespace norm {
namespace {

struct Shapes {
  Shape parameters;
  Shape statistics;
};

/// Checks x and the options, and says what shapes the other tensors have.
using ShapeRule = Shapes (*)(const Inference&);

Shapes batch_shapes(const Inference& call) {
  const auto& options = call.options<BatchNormOptions>();
  require_magnitude("epsilon", options.epsilon);
  require(options.momentum >= 0 && options.momentum <= 1, "momentum is {}, expected 0 to 1",
          options.momentum);
  call.expect_rank(0, 2, 5);
  const Shape& x = call.inputs[0].shape();
  require(!options.training || checked_mul(x[0], part_of(x, 2).product()) > 1,
          "x has shape {}, expected more than one value a channel in training", x);
  return {{x[1]}, {x[1]}};
}

Shapes group_shapes(const Inference& call) {
  const auto& options = call.options<GroupNormOptions>();
  require_magnitude("epsilon", options.epsilon);
  call.expect_rank(0, 2, 5);
  const Shape& x = call.inputs[0].shape();
  require(options.groups > 0 && x[1] % options.groups == 0,
          "groups is {}, expected a positive divisor of the {} channels of x", options.groups,
          x[1]);
  // Any number divides 0 channels, and each group has its statistics.
  constexpr Index kMostGroups = 1 << 22;
  require<Unsupported>(options.groups <= kMostGroups, "groups is {}, and the limit is {}",
                       options.groups, kMostGroups);
  return {{x[1]}, {x[0], options.groups}};
}

Shapes layer_shapes(const Inference& call) {
  const auto& options = call.options<LayerNormOptions>();
  require_magnitude("epsilon", options.epsilon);
  call.expect_rank(0, 1, kMaxRank);
  const Shape& x = call.inputs[0].shape();
  const int axis = resolve_axis(options.axis, x.size());
  return {part_of(x, axis), part_of(x, 0, axis)};
}

template <ShapeRule kRule>
void infer_forward(Inference& call) {
  using namespace forward;
  const Shapes shapes = kRule(call);
  const Spec& x = call.inputs[kX];
  for (std::size_t i = kScale; i < call.inputs.size(); ++i) call.expect_shape(i, shapes.parameters);
  call.deduce_like(kY, x.shape(), x);
  call.deduce(kMean, shapes.statistics, call.compute_type());
  call.deduce(kInverseDeviation, shapes.statistics, call.compute_type());
}

void infer_batch(Inference& call) {
  using namespace forward;
  infer_forward<batch_shapes>(call);
  for (const std::size_t output : {kNextMean, kNextVariance}) {
    const int input = *call.op->outputs[output].advances;
    const Spec& running = call.inputs[input];
    require(running || call.options<BatchNormOptions>().training,
            "{} is missing, and evaluation mode needs it", call.op->inputs[input].name);
    require(running || !call.wants(output), "{} was asked for, but {} is missing",
            call.op->outputs[output].name, call.op->inputs[input].name);
    call.deduce(output, running.shape(), running.dtype());
  }
}

template <ShapeRule kRule>
void infer_backward(Inference& call) {
  using namespace backward;
  const Shapes shapes = kRule(call);
  const Spec& x = call.inputs[kX];
  call.expect_shape(kDy, x.shape());
  call.expect_shape(kScale, shapes.parameters);
  call.expect_shape(kMean, shapes.statistics);
  call.expect_shape(kInverseDeviation, shapes.statistics);
  call.deduce_like(kDx, x.shape(), x);
  call.deduce(kDscale, shapes.parameters, call.compute_type());
  call.deduce(kDbias, shapes.parameters, call.compute_type());
}

constexpr std::string_view kPositive = "uniform:0.5,2";

/// These give an operator the ports that all three kinds have, before any of its own.
Operator with_forward_ports(std::string_view backward, Operator op) {
  op.gradient = {
      {backward, {"x", "dy", "scale", "mean", "inverse_deviation"}, {"dx", "dscale", "dbias"}}};
  op.inputs.insert(op.inputs.begin(), {{"x"}, optional_port("scale"), optional_port("bias")});
  op.outputs.insert(op.outputs.begin(),
                    {{"y"}, optional_port("mean"), optional_port("inverse_deviation")});
  return op;
}

Operator with_backward_ports(Operator op) {
  op.inputs = {{"x"},
               {"dy"},
               optional_port("scale"),
               {"mean"},
               {.name = "inverse_deviation", .data = kPositive}};
  op.outputs = {gradient_port("dx"), optional_port("dscale"), optional_port("dbias")};
  return op;
}

Operator batch_operator(const std::vector<Option>& options) {
  return with_forward_ports(
      "batch_norm_backward",
      {.name = "batch_norm",
       .doc = {"Normalises each channel of `x`, [N, C, spatial...]. All else but `y` is [C].\n\n"
               "In `training` the statistics are the batch's, and otherwise the running ones. "
               "`next_mean` and `next_variance` are the running statistics after this batch, and "
               "may be those very arrays.",
               "Normalises each channel: in `training` by the batch's statistics, else by the "
               "running ones.\n\n"
               "Reading never changes the running statistics. An optimiser's step stores their "
               "next values."},
       .results = "BatchNormalized",
       .inputs =
           {{.name = "running_mean", .optional = true, .constant = true},
            {.name = "running_variance", .optional = true, .constant = true, .data = kPositive}},
       .outputs = {{.name = "next_mean", .optional = true, .advances = forward::kRunningMean},
                   {.name = "next_variance",
                    .optional = true,
                    .advances = forward::kRunningVariance}},
       .options = options,
       .infer = infer_batch,
       .implementations = {{"tiles", by_type(Cpu<float>::batch, Cpu<double>::batch)}},
       .reference = reference::batch,
       .traits = {.role = FusionRole::norm},
       .examples = {
           "x=4x19x5x7:nhwc scale=19 bias=19 running_mean=19 running_variance=19 mean=auto "
           "inverse_deviation=auto next_mean=auto next_variance=auto training=true",
           "x=3x5x9x11 scale=5 training=true", "x=20x3x7 bias=3 training=true",
           "x=2x9x3x4:nChw4c scale=9 bias=9 running_mean=9 running_variance=9"}});
}

ops::Normalized normalized(const std::vector<Tensor>& results) {
  return {results[forward::kY], results[forward::kMean], results[forward::kInverseDeviation]};
}

ops::NormGradients gradients(const std::vector<Tensor>& results) {
  return {results[backward::kDx], results[backward::kDscale], results[backward::kDbias]};
}

}  // namespace
}  // namespace norm

std::vector<Operator> norm_operators() {
  using namespace norm;
  const std::vector<Option> batch{{"training", &BatchNormOptions::training},
                                  {"momentum", &BatchNormOptions::momentum},
                                  {"epsilon", &BatchNormOptions::epsilon}};
  // A gradient in the wrong mode is wrong in silence.
  const std::vector<Option> batch_backward{required(batch[0]), batch[1], batch[2]};
  const std::vector<Option> group{{"groups", &GroupNormOptions::groups},
                                  {"epsilon", &GroupNormOptions::epsilon}};
  const std::vector<Option> layer{{"axis", &LayerNormOptions::axis},
                                  {"epsilon", &LayerNormOptions::epsilon}};
  std::vector<Operator> operators{
      batch_operator(batch),
      with_backward_ports(
          {.name = "batch_norm_backward",
           .backward_of = "batch_norm",
           .doc = {"The gradients of `batch_norm`, given its `mean`, `inverse_deviation` and "
                   "options."},
           .results = "NormGradients",
           .options = batch_backward,
           .infer = infer_backward<batch_shapes>,
           .implementations = {{"tiles",
                                by_type(Cpu<float>::batch_backward, Cpu<double>::batch_backward)}},
           .reference = reference::batch_backward,
           .traits = {.role = FusionRole::norm_gradient},
           .examples = {"x=4x19x5x7:nhwc dy=4x19x5x7:nhwc scale=19 mean=19 inverse_deviation=19 "
                        "dx=auto dscale=auto dbias=auto training=true",
                        "x=3x5x9x11 dy=3x5x9x11 mean=5 inverse_deviation=5 dx=auto dscale=auto"}}),
      with_forward_ports(
          "group_norm_backward",
          {.name = "group_norm",
           .doc = {"Normalises each sample's groups of channels. The statistics are [N, groups].",
                   "Normalises each sample's groups of channels. `scale` and `bias` are [C]."},
           .results = "Normalized",
           .options = group,
           .infer = infer_forward<group_shapes>,
           .implementations = {{"tiles", by_type(Cpu<float>::group, Cpu<double>::group)}},
           .reference = reference::group,
           .examples =
               {"x=3x18x5x7:nhwc scale=18 bias=18 mean=auto inverse_deviation=auto groups=3",
                "x=2x4x9x5 groups=2", "x=2x4x9x9 scale=4 groups=4"}}),
      with_backward_ports(
          {.name = "group_norm_backward",
           .backward_of = "group_norm",
           .doc = {"The gradients of `group_norm`, given its `mean`, `inverse_deviation` and "
                   "options."},
           .results = "NormGradients",
           .options = group,
           .infer = infer_backward<group_shapes>,
           .implementations = {{"tiles",
                                by_type(Cpu<float>::group_backward, Cpu<double>::group_backward)}},
           .reference = reference::group_backward,
           .examples = {"x=3x18x5x7 dy=3x18x5x7 scale=18 mean=3x2 inverse_deviation=3x2 dx=auto "
                        "dscale=auto dbias=auto groups=2",
                        "x=2x4x9x9 dy=2x4x9x9 mean=2x4 inverse_deviation=2x4 dx=auto groups=4"}}),
      with_forward_ports(
          "layer_norm_backward",
          {.name = "layer_norm",
           .doc =
               {"Normalises over the axes from `axis` on, whose extents `scale` and `bias` have."},
           .results = "Normalized",
           .options = layer,
           .infer = infer_forward<layer_shapes>,
           .implementations = {{"rows", by_type(Cpu<float>::layer, Cpu<double>::layer)}},
           .reference = reference::layer,
           .traits = {.is_cheap = true},
           .examples = {"x=3x7x37 scale=37 bias=37 mean=auto inverse_deviation=auto",
                        "x=5x3x4x5:nhwc scale=3x4x5 axis=1"}}),
      with_backward_ports(
          {.name = "layer_norm_backward",
           .backward_of = "layer_norm",
           .doc = {"The gradients of `layer_norm`, given its `mean`, `inverse_deviation` and "
                   "options."},
           .results = "NormGradients",
           .options = layer,
           .infer = infer_backward<layer_shapes>,
           .implementations = {{"rows",
                                by_type(Cpu<float>::layer_backward, Cpu<double>::layer_backward)}},
           .reference = reference::layer_backward,
           .examples = {"x=21x37 dy=21x37 scale=37 mean=21 inverse_deviation=21 dx=auto "
                        "dscale=auto dbias=auto"}}),
  };
  for (const auto more : {rms_operators, local_response_operators}) {
    std::ranges::move(more(), std::back_inserter(operators));
  }
  return operators;
}

ops::BatchNormalized ops::batch_norm(const Tensor& x, const Tensor& scale, const Tensor& bias,
                                     const Tensor& running_mean, const Tensor& running_variance,
                                     const Output& y, const Output& mean,
                                     const Output& inverse_deviation, const Output& next_mean,
                                     const Output& next_variance, const BatchNormOptions& options,
                                     const Context& context) {
  const auto results =
      call(families::norm, "batch_norm", {x, scale, bias, running_mean, running_variance},
           {y, mean, inverse_deviation, next_mean, next_variance}, options, context);
  const auto [result, applied_mean, applied_inverse] = norm::normalized(results);
  return {result, applied_mean, applied_inverse, results[norm::forward::kNextMean],
          results[norm::forward::kNextVariance]};
}

ops::NormGradients ops::batch_norm_backward(const Tensor& x, const Tensor& dy, const Tensor& scale,
                                            const Tensor& mean, const Tensor& inverse_deviation,
                                            const Output& dx, const Output& dscale,
                                            const Output& dbias, const BatchNormOptions& options,
                                            const Context& context) {
  return norm::gradients(call(families::norm, "batch_norm_backward",
                              {x, dy, scale, mean, inverse_deviation}, {dx, dscale, dbias}, options,
                              context));
}

ops::Normalized ops::group_norm(const Tensor& x, const Tensor& scale, const Tensor& bias,
                                const Output& y, const Output& mean,
                                const Output& inverse_deviation, const GroupNormOptions& options,
                                const Context& context) {
  return norm::normalized(call(families::norm, "group_norm", {x, scale, bias},
                               {y, mean, inverse_deviation}, options, context));
}

ops::NormGradients ops::group_norm_backward(const Tensor& x, const Tensor& dy, const Tensor& scale,
                                            const Tensor& mean, const Tensor& inverse_deviation,
                                            const Output& dx, const Output& dscale,
                                            const Output& dbias, const GroupNormOptions& options,
                                            const Context& context) {
  return norm::gradients(call(families::norm, "group_norm_backward",
                              {x, dy, scale, mean, inverse_deviation}, {dx, dscale, dbias}, options,
                              context));
}

ops::Normalized ops::layer_norm(const Tensor& x, const Tensor& scale, const Tensor& bias,
                                const Output& y, const Output& mean,
                                const Output& inverse_deviation, const LayerNormOptions& options,
                                const Context& context) {
  return norm::normalized(call(families::norm, "layer_norm", {x, scale, bias},
                               {y, mean, inverse_deviation}, options, context));
}

ops::NormGradients ops::layer_norm_backward(const Tensor& x, const Tensor& dy, const Tensor& scale,
                                            const Tensor& mean, const Tensor& inverse_deviation,
                                            const Output& dx, const Output& dscale,
                                            const Output& dbias, const LayerNormOptions& options,
                                            const Context& context) {
  return norm::gradients(call(families::norm, "layer_norm_backward",
                              {x, dy, scale, mean, inverse_deviation}, {dx, dscale, dbias}, options,
                              context));
}

}  // namespace gradine
