// Convolution with an epilogue that activates its result, or takes its batch statistics, while each
// block of it is still in the cache.
#include "compiler/fused/cpu/microkernels.h"
#include "cpu/gemm/driver.h"
#include "cpu/gemm/scaled.h"
#include "ops/conv/cpu/im2col/im2col.h"
#include "ops/conv/cpu/implicit_gemm/implicit_gemm.h"
#include "ops/conv/cpu/winograd/winograd.h"
#include "ops/norm/cpu/channels_forward.h"

namespace gradine::fused {
namespace {

ConvShape shape_of(const Signature& call) {
  return conv_shape({"x", call.inputs[0].shape()}, {"w", call.inputs[1].shape()},
                    call.options<ConvAndOptions>());
}

bool takes_statistics(const Signature& call) {
  return std::any_of(call.outputs.begin() + 1, call.outputs.end(),
                     [](const Spec& spec) { return bool(spec); });
}

void infer_conv(Inference& call) {
  namespace port = norm::forward;
  const Formula& activation = call.options<ConvAndOptions>().activation;
  require(activation.name.empty() || is_activation(activation), "'{}' is no activation",
          activation.name);
  const Shape y = shape_of(call).y_shape();
  for (std::size_t i = port::kBias; i <= port::kRunningVariance; ++i) call.expect_shape(i, {y[1]});
  call.deduce_like(0, y, call.inputs[0]);
  for (std::size_t i = port::kMean; i <= port::kNextVariance; ++i) {
    const std::optional<int> running = call.op->outputs[i].advances;
    if (!running || call.inputs[*running])
      call.deduce(i, {y[1]}, running ? call.inputs[*running].dtype() : call.compute_type());
  }
  require(!takes_statistics(call) || y.product() > y[1],
          "y has shape {}, expected more than one value a channel", y);
}

template <class T>
void activate(const norm::Activation<T>& activation, T* y, Index pitch, const Finished& block) {
  const auto [first, width] = block.channels;
  for_each_run(block.pixels, pitch, [&](Index pixel, Index count) {
    const bool is_whole = width == pitch;
    for (Index i = 0; i < (is_whole ? 1 : count); ++i) {
      T* const row = y + block.origin + block.pixels[pixel] + i * pitch + first;
      activation({row}, row, is_whole ? count * pitch : width);
    }
  });
}

template <class T>
void measure(const norm::Kernels<T>& kernels, const T* y, Index pitch, const Finished& block,
             norm::Moments* partials) {
  const auto& [part, pixels, channels, origin] = block;
  y += origin + channels.first;
  std::array<T, gemm::kBlockColumns> centers;
  std::array<T, gemm::kBlockColumns> sums{};
  std::array<T, gemm::kBlockColumns> squares{};
  const std::size_t size = pixels.size();
  for (Index c = 0; c < channels.count; ++c) {
    centers[c] =
        norm::center_of(y[pixels[0] + c], y[pixels[size / 3] + c], y[pixels[2 * size / 3] + c]);
  }
  for_each_run(pixels, pitch, [&](Index pixel, Index count) {
    kernels.sum_columns(y + pixels[pixel], nullptr, {count, channels.count, pitch}, centers.data(),
                        sums.data(), squares.data());
  });
  for (Index c = 0; c < channels.count; ++c) {
    partials[part * pitch + channels.first + c] = {static_cast<double>(size), centers[c], sums[c],
                                                   squares[c]};
  }
}

/// Adds the steps that turn the moments of `parts` blocks into the outputs after y.
template <class T>
void add_totals(Planner& plan, const Buffer& partials, Index parts) {
  namespace port = norm::forward;
  const auto& options = plan.options<ConvAndOptions>();
  const Index channels = plan.output(0).shape()[1];
  const Buffer statistics = array_of<norm::Statistics>(plan, channels);
  const Buffer mean = norm::output_or_scratch<T>(plan, port::kMean, channels);
  const Buffer inverse = norm::output_or_scratch<T>(plan, port::kInverseDeviation, channels);
  plan.step([=, epsilon = options.epsilon](const Run& run) {
    parallel_ranges(
        run.context(), channels, parts * norm::kScalarCost, [&](Index begin, Index end) {
          const auto* const blocks = run.data<norm::Moments>(partials);
          for (Index c = begin; c < end; ++c) {
            norm::Moments moments;
            for (Index part = 0; part < parts; ++part) moments += blocks[part * channels + c];
            run.data<norm::Statistics>(statistics)[c] = {moments.mean(), moments.variance()};
            run.data<T>(mean)[c] = moments.mean();
            run.data<T>(inverse)[c] = norm::inverse_deviation_of(moments.variance(), epsilon);
          }
        });
  });
  norm::add_running_updates<T>(plan, statistics, plan.output(0).count() / channels,
                               options.momentum);
}

template <class T, class Algorithm>
void plan_conv(Planner& plan) {
  const ConvShape shape = shape_of(plan.signature());
  const Index channels = shape.y_shape()[1];
  const Index parts = takes_statistics(plan.signature()) ? count_boxes(shape) : 0;
  const Buffer partials = array_of<norm::Moments>(plan, parts * channels);
  const auto activation = activation_of<T>(plan, plan.options<ConvAndOptions>().activation);
  const auto* const kernels = &norm::Kernels<T>::get(plan.isa());
  const auto correlate = [&](Planner&, Correlation problem) {
    problem.epilogue = [=, y = problem.y](const Run& run, const Finished& block) {
      if (activation.microkernel != nullptr) activate(activation, run.data<T>(y), channels, block);
      if (parts > 0)
        measure(*kernels, run.data<T>(y), channels, block, run.data<norm::Moments>(partials));
    };
    Algorithm::forward(plan, problem);
  };
  ConvStaging(plan, shape, dtype_of<T>())
      .forward(correlate, plan.input(0), plan.input(1), plan.input(2), plan.output(0));
  if (parts > 0) add_totals<T>(plan, partials, parts);
}

ConvCall conv_call(const Signature& call) {
  return {shape_of(call), ConvPass::forward, call.precision, call.inputs[1]};
}

template <template <class> class Algorithm>
Implementation implementation(std::string_view name) {
  return conv_implementation<Algorithm, conv_call>(name, plan_conv<float, Algorithm<float>>,
                                                   plan_conv<double, Algorithm<double>>);
}

Implementation in_int16() {
  return gemm::in_int16(plan_conv<float, Int16Gemm>, [](const Signature& call) {
    return Int16Gemm::is_preferred(conv_call(call));
  });
}

Implementation by_winograd() {
  Implementation winograd = implementation<WinogradConv>("winograd");
  winograd.supports = [](const Signature& call) -> Support {
    if (takes_statistics(call)) return "its blocks follow the thread count, which sums must not";
    return WinogradConv<float>::supports(conv_call(call));
  };
  return winograd;
}

}  // namespace

Operator conv_operator() {
  using Options = ConvAndOptions;
  const Operator& norm = find_operator("batch_norm");
  std::vector<Port> inputs = norm.inputs;
  inputs[1] = {"w"};
  return {.name = "conv_and",
          .inputs = inputs,
          .outputs = norm.outputs,
          .options = {{"stride", static_cast<Ints Options::*>(&Options::stride)},
                      {"padding", static_cast<Padding Options::*>(&Options::padding)},
                      {"dilation", static_cast<Ints Options::*>(&Options::dilation)},
                      {"groups", static_cast<Index Options::*>(&Options::groups)},
                      {"activation", &Options::activation},
                      {"momentum", &Options::momentum},
                      {"epsilon", &Options::epsilon}},
          .infer = infer_conv,
          .implementations = {in_int16(), by_winograd(), implementation<Im2colConv>("columns"),
                              implementation<ImplicitGemmConv>("gemm")},
          .reference =
              [](const Arrays& arrays) { reference::conv_and(arrays, shape_of(arrays.signature)); },
          .flops = [](const Signature& call) { return shape_of(call).flops(); },
          .examples = {}};
}

}  // namespace gradine::fused
