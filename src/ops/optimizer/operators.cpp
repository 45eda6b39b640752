#include <gradine/ops/optimizer.h>

#include "cpu/engines/map.h"
#include "ops/families.h"
#include "ops/optimizer/cpu/kernels.h"
#include "ops/optimizer/reference.h"
#include "runtime/call.h"

namespace gradine {
namespace {

void expect_fraction(std::string_view name, double value) {
  require(value >= 0 && value < 1, "{} is {}, expected at least 0 and less than 1", name, value);
}

/// The inputs are tensors of one shape, of which all but one are updated, and then scalars.
void infer_step(Inference& call) {
  const std::size_t tensors = call.outputs.size() + 1;
  for (std::size_t i = 1; i < call.inputs.size(); ++i) {
    call.expect_shape(i, i < tensors ? call.inputs[0].shape() : Shape());
  }
  for (std::size_t i = 0; i < call.outputs.size(); ++i) {
    const Spec& before = call.inputs[*call.op->outputs[i].advances];
    call.deduce(i, before.shape(), before.dtype(), before.layout().dense());
  }
}

void infer_sgd(Inference& call) {
  const auto& options = call.options<SgdOptions>();
  expect_fraction("momentum", options.momentum);
  require_magnitude("weight_decay", options.weight_decay);
  infer_step(call);
}

void infer_adamw(Inference& call) {
  const auto& options = call.options<AdamWOptions>();
  expect_fraction("beta1", options.beta1);
  expect_fraction("beta2", options.beta2);
  require_magnitude("epsilon", options.epsilon);
  require_magnitude("weight_decay", options.weight_decay);
  infer_step(call);
}

template <class T>
void plan_step(Planner& plan, MapKernel<T>* microkernel, const MapConstants& constants) {
  std::vector<Buffer> inputs(plan.signature().inputs.size());
  std::vector<Buffer> outputs(plan.signature().outputs.size());
  for (std::size_t i = 0; i < inputs.size(); ++i) inputs[i] = plan.input(i);
  for (std::size_t i = 0; i < outputs.size(); ++i) outputs[i] = plan.output(i);
  add_map<T>(plan, microkernel, inputs, outputs, constants);
}

template <class T>
void plan_sgd(Planner& plan) {
  const auto& [momentum, weight_decay, nesterov] = plan.options<SgdOptions>();
  plan_step<T>(plan, OptimizerKernels<T>::get(plan.isa()).sgd,
               {momentum, weight_decay, nesterov ? 1.0 : 0.0});
}

template <class T>
void plan_adamw(Planner& plan) {
  const auto& [beta1, beta2, epsilon, weight_decay] = plan.options<AdamWOptions>();
  plan_step<T>(plan, OptimizerKernels<T>::get(plan.isa()).adamw,
               {beta1, beta2, epsilon, weight_decay});
}

template <class T>
void plan_ema(Planner& plan) {
  plan_step<T>(plan, OptimizerKernels<T>::get(plan.isa()).ema, {});
}

}  // namespace

std::vector<Operator> optimizer_operators() {
  const Port rate{.name = "rate", .takes_number = true, .data = "uniform:0.5,1"};
  const Port scale{
      .name = "scale", .takes_number = true, .default_number = 1, .data = "uniform:0.5,2"};
  const Port next_w{.name = "next_w", .advances = 0};
  return {
      {.name = "sgd_step",
       .doc = {"Updates `w` and `velocity`, which starts as zeros, as PyTorch's SGD without "
               "dampening."},
       .inputs = {{"w"}, {"dw"}, {"velocity"}, rate, scale},
       .outputs = {next_w, {.name = "next_velocity", .advances = 2}},
       .options = {{"momentum", &SgdOptions::momentum},
                   {"weight_decay", &SgdOptions::weight_decay},
                   {"nesterov", &SgdOptions::nesterov}},
       .infer = infer_sgd,
       .implementations = {{"map", by_type(plan_sgd<float>, plan_sgd<double>)}},
       .reference = reference::sgd_step,
       .examples = {"w=1031 dw=1031 velocity=1031 rate=scalar scale=scalar",
                    "w=5x7:ba dw=5x7 velocity=5x7 rate=scalar scale=scalar weight_decay=0.1 "
                    "nesterov=true"}},
      {.name = "adamw_step",
       .doc =
           {"Updates `w` and the gradient's averages `mean` and `square`, as PyTorch's AdamW.\n\n"
            "The averages start as zeros, and the first `step` is number 1."},
       .inputs = {{"w"},
                  {"dw"},
                  {"mean"},
                  {.name = "square", .data = "uniform:0,2"},
                  rate,
                  scale,
                  {.name = "step", .takes_number = true, .data = "uniform:1,100"}},
       .outputs = {next_w,
                   {.name = "next_mean", .advances = 2},
                   {.name = "next_square", .advances = 3}},
       .options = {{"beta1", &AdamWOptions::beta1},
                   {"beta2", &AdamWOptions::beta2},
                   {"epsilon", &AdamWOptions::epsilon},
                   {"weight_decay", &AdamWOptions::weight_decay}},
       .infer = infer_adamw,
       .implementations = {{"map", by_type(plan_adamw<float>, plan_adamw<double>)}},
       .reference = reference::adamw_step,
       .examples = {"w=1031 dw=1031 mean=1031 square=1031 rate=scalar scale=scalar step=scalar "
                    "epsilon=0.01"}},
      {.name = "ema_step",
       .doc = {"Moves `average` towards `w` by this `share` of the way."},
       .inputs = {{"average"},
                  {"w"},
                  {.name = "share", .takes_number = true, .data = "uniform:0,1"}},
       .outputs = {{.name = "next_average", .advances = 0}},
       .infer = infer_step,
       .implementations = {{"map", by_type(plan_ema<float>, plan_ema<double>)}},
       .reference = reference::ema_step,
       .examples = {"average=1031 w=1031 share=scalar"}},
  };
}

void ops::sgd_step(const Tensor& w, const Tensor& dw, const Tensor& velocity, const Tensor& rate,
                   const Tensor& scale, const SgdOptions& options, const Context& context) {
  call(families::optimizer, "sgd_step", {w, dw, velocity, rate, scale}, {w, velocity}, options,
       context);
}

void ops::adamw_step(const Tensor& w, const Tensor& dw, const Tensor& mean, const Tensor& square,
                     const Tensor& rate, const Tensor& scale, const Tensor& step,
                     const AdamWOptions& options, const Context& context) {
  call(families::optimizer, "adamw_step", {w, dw, mean, square, rate, scale, step},
       {w, mean, square}, options, context);
}

void ops::ema_step(const Tensor& average, const Tensor& w, const Tensor& share,
                   const Context& context) {
  call(families::optimizer, "ema_step", {average, w, share}, {average}, {}, context);
}

}  // namespace gradine
