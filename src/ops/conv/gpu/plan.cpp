#include "backends/libraries.h"
#include "gpu/engines/reduction.h"
#include "ops/conv/gpu/algorithms.h"
#include "ops/families.h"
#include "runtime/broadcast.h"

namespace gradine::gpu {
namespace {

template <class T, class Algorithm>
void plan_data_pass(Planner& plan, const ConvProblem& problem) {
  const Buffer result = plan.output(0);
  Buffer bias = plan.signature().inputs.size() > 2 ? plan.input(2) : Buffer();
  if (bias) {
    bias = with_unit_axes(plan, bias, joined({bias.count()}, Dims::filled(result.rank() - 2, 1)));
  }
  if (problem.shape.is_empty()) {
    return bias ? plan.copy(broadcast(plan, bias, result.shape()), result) : plan.fill(0, result);
  }
  const Buffer w = problem.shape.in_groups(plan.unblocked(plan.input(1)));
  const bool forward = problem.pass == ConvPass::forward;
  Algorithm::plan(plan, problem,
                  {forward ? plan.input(0) : result, w, forward ? result : plan.input(0), bias});
}

template <class T, class Algorithm>
void plan_weight_pass(Planner& plan, const ConvProblem& problem) {
  if (problem.shape.is_empty()) {
    plan.fill(0, plan.output(0));
  } else {
    const Buffer dw = problem.shape.in_groups(unblocked_output<T>(plan, 0));
    Algorithm::plan(plan, problem,
                    {plan.input(problem.x_input()), dw, plan.input(problem.dy_input()), {}});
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
  const Libraries* const libraries = back_end(device).libraries();
  return libraries != nullptr ? libraries->convolution_name() : "";
}

}  // namespace

std::vector<Entry> conv_entries() {
  Implementation library = convolution_by<LibraryConvolution>({});
  library.weights = [](const Signature& call) {
    return (call.compute_type() == DType::f64
                ? LibraryConvolution<double>::weights
                : LibraryConvolution<float>::weights)(ConvProblem(call));
  };
  std::vector<Entry> entries;
  for (const Operator& op : conv_operators()) {
    entries.push_back({op.name, convolution_by<Depthwise>("depthwise")});
    entries.push_back({op.name, library, convolution_library});
    entries.push_back({op.name, convolution_by<Im2colGemm>(kIm2colGemmName)});
  }
  return entries;
}

}  // namespace gradine::gpu
