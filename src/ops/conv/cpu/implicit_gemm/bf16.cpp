#include "ops/conv/cpu/implicit_gemm/bf16.h"

#include "cpu/gemm/bf16_gemm.h"
#include "ops/conv/cpu/implicit_gemm/implicit_gemm.h"
#include "ops/conv/cpu/weight_blocks.h"
#include "ops/conv/cpu/winograd/winograd.h"

namespace gradine {
namespace {

/// What a tensor of pairs says that it holds. Only the size matters, since it is never converted.
constexpr DType kPairType = DType::i32;

/// A copy of x with a channel of zeros after those of each group.
Buffer with_zero_channels(Planner& plan, const Buffer& x, Index groups) {
  const Index channels = x.shape()[1] / groups;
  const Index rows = x.count() / channels;
  Shape shape = x.shape();
  shape[1] += groups;
  const Buffer padded = plan.temporary(Spec(shape, x.dtype(), Layout::channels_last(x.rank())));
  plan.fill(0, padded);
  plan.copy(x.view({rows, channels}, {channels, 1}),
            padded.view({rows, channels}, {channels + 1, 1}));
  return padded;
}

Correlation with_paired_data(Planner& plan, Correlation problem) {
  if (problem.in_channels() % 2 != 0) {
    problem.x = with_zero_channels(plan, problem.x, problem.groups());
  }
  Shape shape = problem.x.shape();
  shape[1] /= 2;
  problem.x = problem.x.view(Spec(shape, kPairType, Layout::channels_last(shape.size())));
  return problem;
}

Buffer in_panels_of_pairs(Planner& plan, const Buffer& w) {
  constexpr int kPanel = GemmKernels<Bf16Pair>::panel;
  const std::array blocks{Layout::Block{1, kPanel}, Layout::Block{2, 2}};
  const Buffer packed =
      plan.converted(w, DType::bf16, Layout::ordered(identity_order(w.rank()), blocks));
  Shape shape = w.shape();
  shape[2] = ceil_div(shape[2], 2);
  return packed.view(Spec(shape, kPairType, in_panels(kPanel)));
}

void correlate_pairs(Planner& plan, std::vector<Correlation> problems) {
  for (Correlation& problem : problems) problem.w = in_panels_of_pairs(plan, problem.w);
  add_correlations<Bf16Pair>(plan, problems);
}

Buffer first_half(const Buffer& images) {
  Shape shape = images.shape();
  shape[0] /= 2;
  return images.view(shape, images.strides());
}

/// Compares times, in f32 multiply-adds.
bool loses_to_winograd(const ConvCall& call) {
  const auto& [shape, pass, precision, w] = call;
  if (!WinogradConv<float>::supports(call)) return false;
  // On ResNet's layers, Winograd's algorithm reaches 60 to 70% of the peak by its own count, and
  // the direct one 80%. A near tie goes to pairs, which need far less scratch.
  constexpr double kWinogradSlowness = 0.8 / 0.6;
  // Converting an element moves 6 bytes, and a core multiplies some 6 times while it moves one.
  constexpr double kConversion = 36;
  const auto elements = static_cast<double>(shape.x_shape().product() + shape.y_shape().product());
  const double multiply_adds = shape.flops() / 2;
  return kWinogradSlowness * winograd_share(shape, pass) * multiply_adds + kConversion * elements <
         multiply_adds / 2;
}

}  // namespace

Support Bf16DotConv::supports(const Signature& call, const ConvCall& conv) {
  const auto is_bf16 = [](const Spec& spec) { return spec.dtype() == DType::bf16; };
  const bool is_of_weights = conv.pass == ConvPass::backward_weights;
  if (!is_bf16(call.inputs[0]) || (is_of_weights && !is_bf16(call.inputs[1]))) {
    return "it needs bf16 data";
  }
  if (call.compute_type() == DType::f64) return "it sums in f32";
  const bool may_round = call.precision == Precision::bf16 && is_bf16(call.outputs[0]);
  if (!is_bf16(call.inputs[1]) && !may_round) {
    return "it rounds weights only for a bf16 result at the precision bf16";
  }
  if (is_of_weights && conv.shape.batch % 2 != 0)
    return "it needs an even batch, to pair the images";
  if (loses_to_winograd(conv)) return "Winograd's algorithm in f32 does less";
  return kSupported;
}

void Bf16DotConv::forward(Planner& plan, const Correlation& problem) {
  correlate_pairs(plan, {with_paired_data(plan, problem)});
}

void Bf16DotConv::backward_data(Planner& plan, const Correlation& problem) {
  Correlation paired = with_paired_data(plan, problem);
  if (extents(problem.window, &WindowAxis::stride).product() > 1) {
    // A phase takes some of the taps, which are packed quickly only if each lies in one piece.
    paired.w = plan.converted(problem.w, DType::bf16, Layout::ordered({0, 3, 4, 5, 1, 2}));
  }
  correlate_pairs(plan, phases_of(paired));
}

void Bf16DotConv::backward_weights(Planner& plan, const WeightGradient& problem) {
  ImplicitGemmConv<Bf16Pair>::backward_weights(
      plan, {problem.shape, first_half(problem.x), first_half(problem.dy), problem.dw});
}

}  // namespace gradine
