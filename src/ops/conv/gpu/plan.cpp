#include "backends/libraries.h"
#include "gpu/engines/product.h"
#include "gpu/engines/reduction.h"
#include "ops/conv/gpu/algorithms.h"
#include "ops/families.h"
#include "runtime/broadcast.h"

namespace gradine::gpu {

ConvProblem::ConvProblem(const Signature& signature) : call(signature) {
  const auto* const transposed = std::any_cast<ConvTransposeOptions>(&call.any_options);
  const bool of_weights = call.outputs.size() == 2;  // dw and dbias
  const bool of_data = !call.op->backward_of.empty() && !of_weights;
  pass = of_weights                           ? ConvPass::backward_weights
         : of_data != (transposed != nullptr) ? ConvPass::backward_data
                                              : ConvPass::forward;
  x_input = of_weights && transposed != nullptr ? 1 : 0;
  // Only the bias gradient is asked for.
  if (!call.outputs[0]) return;
  const NamedShape x{"x", (of_data ? call.outputs[0] : call.inputs[0]).shape()};
  const NamedShape w{"w", (of_weights ? call.outputs[0] : call.inputs[1]).shape()};
  shape = transposed != nullptr ? conv_shape(x, w, *transposed)
                                : conv_shape(x, w, call.options<ConvOptions>());
}

namespace {

Buffer seen_in_groups(const ConvShape& shape, const Buffer& w) {
  const int spatial = w.rank() - shape.axes;
  const Dims& own = w.strides();
  const Dims channels =
      spatial == 3 ? part_of(own, 0, 3) : Dims{own[0] * shape.out_channels, own[0], own[1]};
  const Dims missing = Dims::filled(kSpatialAxes - shape.axes, 0);
  return w.view(shape.grouped_weights(), joined(joined(channels, missing), part_of(own, spatial)));
}

template <class T, class Algorithm>
void plan_data_pass(Planner& plan, const ConvProblem& problem) {
  const Buffer result = plan.output(0);
  Buffer bias = plan.signature().inputs.size() > 2 ? plan.input(2) : Buffer();
  if (bias) {
    bias = with_unit_axes(plan, bias, joined({bias.count()}, Dims::filled(result.rank() - 2, 1)));
  }
  if (problem.is_empty()) {
    return bias ? plan.copy(broadcast(plan, bias, result.shape()), result) : plan.fill(0, result);
  }
  const Buffer w = seen_in_groups(problem.shape, plan.unblocked(plan.input(1)));
  const bool forward = problem.pass == ConvPass::forward;
  Algorithm::plan(plan, problem,
                  {forward ? plan.input(0) : result, w, forward ? result : plan.input(0), bias});
}

template <class T, class Algorithm>
void plan_weight_pass(Planner& plan, const ConvProblem& problem) {
  if (problem.is_empty()) {
    plan.fill(0, plan.output(0));
  } else {
    const Buffer dw = seen_in_groups(problem.shape, unblocked_output<T>(plan, 0));
    Algorithm::plan(plan, problem,
                    {plan.input(problem.x_input), dw, plan.input(1 - problem.x_input), {}});
  }
  const Dims all_but_channels = joined({0}, part_of(identity_order(plan.input(1).rank()), 2));
  gpu::add_reduction<T>(plan, Reduction::sum, plan.input(1), all_but_channels, plan.output(1));
}

template <class T, class Algorithm>
void plan_convolution(Planner& plan) {
  const ConvProblem problem(plan.signature());
  problem.pass == ConvPass::backward_weights ? plan_weight_pass<T, Algorithm>(plan, problem)
                                             : plan_data_pass<T, Algorithm>(plan, problem);
}

template <template <class> class Algorithm>
Implementation convolution_by(std::string_view name) {
  return {name,
          by_type(plan_convolution<float, Algorithm<float>>,
                  plan_convolution<double, Algorithm<double>>),
          [](const Signature& call) {
            return (call.compute_type() == DType::f64
                        ? Algorithm<double>::supports
                        : Algorithm<float>::supports)(ConvProblem(call));
          }};
}

std::string_view convolution_library(Device device) {
  return back_end(device).libraries().convolution_name();
}

}  // namespace

std::vector<Entry> conv_entries() {
  std::vector<Entry> entries;
  for (const Operator& op : conv_operators()) {
    entries.push_back({op.name, convolution_by<Depthwise>("depthwise")});
    entries.push_back({op.name, convolution_by<LibraryConvolution>({}), convolution_library});
    entries.push_back({op.name, convolution_by<Im2colGemm>("columns")});
  }
  return entries;
}

}  // namespace gradine::gpu
