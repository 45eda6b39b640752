// The six operators, and the algorithms that each tries.
#include <gradine/ops/conv.h>

#include "cpu/gemm/scaled.h"
#include "ops/conv/cpu/col2im/col2im.h"
#include "ops/conv/cpu/grouped/grouped.h"
#include "ops/conv/cpu/im2col/im2col.h"
#include "ops/conv/cpu/implicit_gemm/implicit_gemm.h"
#include "ops/conv/cpu/winograd/winograd.h"
#include "ops/conv/reference.h"
#include "ops/families.h"
#include "runtime/call.h"
#include "runtime/reduction.h"

namespace gradine {
namespace {

void infer_conv(Inference& call) {
  const Shape y = ConvProblem(call).result_shape();
  call.expect_shape(2, {y[1]});
  call.deduce_like(0, y, call.inputs[0]);
}

void infer_data_gradient(Inference& call) {
  call.deduce_like(0, call.given_shape(0), call.inputs[0]);
  call.expect_shape(0, ConvProblem(call).result_shape());
}

void infer_weight_gradients(Inference& call) {
  require(call.wants(0) || call.wants(1),
          "neither dw nor dbias is asked for; pass a tensor or a shape for dw");
  const DType sums = call.compute_type();
  if (call.wants(0)) {
    call.deduce(0, call.given_shape(0), sums);
    call.expect_shape(1, ConvProblem(call).result_shape());
  }
  call.expect_rank(1, 3, 5);
  call.deduce(1, {call.inputs[1].shape()[1]}, sums);
}

void plan_weight_gradients(Planner& plan, const ConvProblem& problem, const ConvStaging& staging,
                           void (*algorithm)(Planner&, const WeightGradient&)) {
  const int rank = plan.input(1).rank();
  std::array inputs{plan.input(0), plan.input(1)};
  // One copy serves both gradients.
  if (plan.output(1)) inputs[1] = plan.input(1, staging.dtype(), Layout::channels_last(rank));
  if (plan.output(0)) {
    staging.backward_weights(algorithm, inputs[problem.x_input()], inputs[problem.dy_input()],
                             plan.output(0));
  }
  if (!plan.output(1)) return;
  const Dims all_but_channels = joined({0}, part_of(identity_order(rank), 2));
  add_reduction(plan, staging.sum_type(), Reduction::sum, inputs[1], all_but_channels,
                plan.output(1));
}

/// Plans any of the six operators, on operands of this type.
template <class Algorithm, DType kOperands>
void plan_by(Planner& plan) {
  const ConvProblem problem(plan.signature());
  const ConvStaging staging(plan, problem.shape, kOperands, requires { Algorithm::kConverts; });
  const Buffer bias = problem.call.inputs.size() > 2 ? plan.input(2) : Buffer();
  const Buffer result = plan.output(0);
  if (problem.pass == ConvPass::forward) {
    staging.forward(Algorithm::forward, plan.input(0), plan.input(1), bias, result);
  } else if (problem.pass == ConvPass::backward_data) {
    staging.backward_data(Algorithm::backward_data, plan.input(0), plan.input(1), bias, result);
  } else if constexpr (requires { Algorithm::backward_weights; }) {
    plan_weight_gradients(plan, problem, staging, Algorithm::backward_weights);
  }
}

ConvCall conv_call(const Signature& call) {
  const ConvProblem problem(call);
  const bool of_weights = problem.pass == ConvPass::backward_weights;
  return {problem.shape, problem.pass, call.precision,
          of_weights ? call.outputs[0] : call.inputs[1]};
}

template <template <class> class Algorithm>
Implementation implementation(std::string_view name) {
  return conv_implementation<Algorithm, conv_call>(name, plan_by<Algorithm<float>, DType::f32>,
                                                   plan_by<Algorithm<double>, DType::f64>);
}

std::vector<Implementation> algorithms(bool of_weights) {
  std::vector<Implementation> list{implementation<GroupedConv>("grouped")};
  if (!of_weights) list.push_back(implementation<Col2imConv>("scatter"));
  list.push_back(gemm::in_pairs(plan_by<ImplicitGemm, DType::bf16>, [](const Signature& call) {
    return supports_bf16(call, conv_call(call));
  }));
  list.push_back(gemm::in_int16(plan_by<Int16Gemm, DType::f32>, [](const Signature& call) {
    return Int16Gemm::is_preferred(conv_call(call));
  }));
  list.push_back(implementation<WinogradConv>("winograd"));
  list.push_back(implementation<Im2colConv>("columns"));
  list.push_back(implementation<ImplicitGemmConv>("gemm"));
  return list;
}

/// Gives the outline of an operator its options and its functions.
template <class Options>
Operator describe(Operator op) {
  op.options = {{"stride", &Options::stride},
                {"padding", &Options::padding},
                {"dilation", &Options::dilation},
                {"groups", &Options::groups}};
  if constexpr (std::is_same_v<Options, ConvTransposeOptions>)
    op.options.emplace_back("output_padding", &Options::output_padding);
  op.implementations = algorithms(/*of_weights=*/op.outputs.size() == 2);
  op.reference = reference::convolution;
  op.flops = [](const Signature& call) { return ConvProblem(call).shape.flops(); };
  return op;
}

ops::WeightGradients weight_gradients(const std::vector<Tensor>& results) {
  return {results[0], results[1]};
}

}  // namespace

std::vector<Operator> conv_operators() {
  const std::vector<Port> forward{{"x"}, {"w"}, {.name = "bias", .optional = true}};
  const std::vector<Port> weights{{.name = "dw", .optional = true, .needs_shape = true},
                                  {.name = "dbias", .optional = true}};
  return {
      describe<ConvOptions>(
          {.name = "conv",
           .doc = {"Convolves `x`, [N, C, spatial...], over one, two or three spatial axes.\n\n"
                   "`w` is [O, C/G, kernel...] or [G, O/G, C/G, kernel...] for G groups, and "
                   "`bias` is [O]."},
           .inputs = forward,
           .outputs = {{"y"}},
           .infer = infer_conv,
           .gradient = {{"conv_backward_data", {"dy", "w"}, {"dx"}},
                        {"conv_backward_weights", {"x", "dy"}, {"dw", "dbias"}}},
           .traits = {.role = FusionRole::convolution},
           .examples = {"x=2x5x9x8 w=19x5x3x3 bias=19 padding=1",
                        "x=2x19x9x8:nhwc w=19x1x3x2 bias=19 stride=2,1 padding=same groups=19",
                        "x=2x6x23 w=2x5x3x4 stride=3 dilation=2 padding=1/-1",
                        "x=2x24x8x7:nhwc w=17x24x3x3 bias=17 padding=1",
                        "x=2x9x6x5 w=3x9x3x2 bias=3 padding=1",
                        "x=2x10x5x4:nhwc:bf16 w=19x10x3x2:bf16 bias=19 padding=1",
                        "x=2x10x5x4:nhwc w=19x10x3x2 bias=19 padding=1 precision=fast",
                        "x=1x3x4x5x6:nCdhw4c w=4x3x2x3x1 padding=1,0,2 stride=1,2,2"}}),
      describe<ConvOptions>(
          {.name = "conv_backward_data",
           .backward_of = "conv",
           .doc = {"The gradient of `conv` for `x`. `dx` needs a shape."},
           .inputs = {{"dy"}, {"w"}},
           .outputs = {shaped_port("dx")},
           .infer = infer_data_gradient,
           .examples = {"dy=2x7x5x4 w=7x19x3x3 dx=2x19x9x8 stride=2 padding=1",
                        "dy=2x24x8x7 w=24x16x3x3 dx=2x16x8x7 padding=1",
                        "dy=2x9x4x3 w=9x3x5x5 dx=2x3x8x6 stride=2 padding=2",
                        "dy=2x7x3x2:bf16 w=7x19x3x3:bf16 dx=2x19x5x4:bf16 stride=2 padding=1",
                        "dy=2x7x3x2 w=7x19x3x3 dx=2x19x5x4 stride=2 padding=1 precision=fast",
                        "dy=2x19x7x6:nhwc w=19x1x3x3 dx+=2x19x9x8:nhwc groups=19"}}),
      describe<ConvOptions>(
          {.name = "conv_backward_weights",
           .backward_of = "conv",
           .doc = {"The gradients of `conv` for `w` and `bias`. Either may be skipped, and `dw` "
                   "needs a shape."},
           .results = "WeightGradients",
           .inputs = {{"x"}, {"dy"}},
           .outputs = weights,
           .infer = infer_weight_gradients,
           .examples = {"x=2x5x9x8 dy=2x19x9x8 dw=19x5x3x3 dbias=auto padding=1",
                        "x=2x24x8x7 dy=2x17x8x7 dw=17x24x3x3 padding=1",
                        "x=2x5x5x4:bf16 dy=2x19x3x3:bf16 dw=19x5x3x2 dbias=auto",
                        "x=2x5x5x4 dy=2x19x3x3 dw=19x5x3x2 dbias=auto precision=fast",
                        "x=2x19x9x8:nhwc dy=2x19x4x3:nChw8c dw+=19x1x1x3x3:Goihw8g stride=2"}}),
      describe<ConvTransposeOptions>(
          {.name = "conv_transpose",
           .doc = {"The transposed convolution. `w` is [C, O/G, kernel...] or [G, C/G, O/G, "
                   "kernel...].\n\n"
                   "`output_padding`, which is less than the stride or the dilation, lengthens the "
                   "result.",
                   "The transposed convolution. `w` is [C, O/G, kernel...] or [G, C/G, O/G, "
                   "kernel...]."},
           .inputs = forward,
           .outputs = {{"y"}},
           .infer = infer_conv,
           .gradient = {{"conv_transpose_backward_data", {"dy", "w"}, {"dx"}},
                        {"conv_transpose_backward_weights", {"x", "dy"}, {"dw", "dbias"}}},
           .examples = {"x=2x5x4x3 w=5x19x3x3 bias=19 stride=2 padding=1 output_padding=1,0",
                        "x=3x24x8x8 w=24x16x3x3 bias=16 padding=1",
                        "x=2x9x4x3 w=9x3x4x4 bias=3 stride=2 padding=1",
                        "x=2x9x5 w=9x1x4 stride=2 padding=same groups=9",
                        "x=2x6x5:bf16 w=6x9x3:bf16 bias=9 stride=2",
                        "x=2x6x5 w=6x9x3 bias=9 stride=2 precision=fast",
                        "x=1x4x3x3 w=2x2x3x2x2 dilation=3 output_padding=2"}}),
      describe<ConvTransposeOptions>(
          {.name = "conv_transpose_backward_data",
           .backward_of = "conv_transpose",
           .doc = {"The gradient of `conv_transpose` for `x`. `dx` needs a shape."},
           .inputs = {{"dy"}, {"w"}},
           .outputs = {shaped_port("dx")},
           .infer = infer_data_gradient,
           .examples = {"dy=2x7x8x6 w=5x7x2x2 dx=2x5x4x3 stride=2",
                        "dy=2x9x7 w=9x1x3 dx=2x9x5 groups=9",
                        "dy=2x24x10x9 w=16x24x3x3 dx=2x16x8x7", "dy=2x9x7 w=3x9x3 dx=2x3x5",
                        "dy=2x5x7:bf16 w=9x5x3:bf16 dx=2x9x5",
                        "dy=2x5x7 w=9x5x3 dx=2x9x5 precision=fast"}}),
      describe<ConvTransposeOptions>(
          {.name = "conv_transpose_backward_weights",
           .backward_of = "conv_transpose",
           .doc = {"The gradients of `conv_transpose` for `w` and `bias`. `dw` needs a shape."},
           .results = "WeightGradients",
           .inputs = {{"x"}, {"dy"}},
           .outputs = weights,
           .infer = infer_weight_gradients,
           .examples = {"x=2x5x4x3 dy=2x7x8x6 dw=5x7x2x2 dbias=auto stride=2",
                        "x=2x9x5 dy=2x9x7 dw=9x1x3 groups=9",
                        "x=2x16x8x7 dy=2x24x10x9 dw=16x24x3x3",
                        "x=2x9x5:bf16 dy=2x5x7:bf16 dw=9x5x3 dbias=auto",
                        "x=2x9x5 dy=2x5x7 dw=9x5x3 precision=fast"}}),
  };
}

Tensor ops::conv(const Tensor& x, const Tensor& w, const Tensor& bias, const Output& y,
                 const ConvOptions& options, const Context& context) {
  return call(families::conv, "conv", {x, w, bias}, {y}, options, context)[0];
}

Tensor ops::conv_backward_data(const Tensor& dy, const Tensor& w, const Output& dx,
                               const ConvOptions& options, const Context& context) {
  return call(families::conv, "conv_backward_data", {dy, w}, {dx}, options, context)[0];
}

ops::WeightGradients ops::conv_backward_weights(const Tensor& x, const Tensor& dy, const Output& dw,
                                                const Output& dbias, const ConvOptions& options,
                                                const Context& context) {
  return weight_gradients(
      call(families::conv, "conv_backward_weights", {x, dy}, {dw, dbias}, options, context));
}

Tensor ops::conv_transpose(const Tensor& x, const Tensor& w, const Tensor& bias, const Output& y,
                           const ConvTransposeOptions& options, const Context& context) {
  return call(families::conv, "conv_transpose", {x, w, bias}, {y}, options, context)[0];
}

Tensor ops::conv_transpose_backward_data(const Tensor& dy, const Tensor& w, const Output& dx,
                                         const ConvTransposeOptions& options,
                                         const Context& context) {
  return call(families::conv, "conv_transpose_backward_data", {dy, w}, {dx}, options, context)[0];
}

ops::WeightGradients ops::conv_transpose_backward_weights(const Tensor& x, const Tensor& dy,
                                                          const Output& dw, const Output& dbias,
                                                          const ConvTransposeOptions& options,
                                                          const Context& context) {
  return weight_gradients(call(families::conv, "conv_transpose_backward_weights", {x, dy},
                               {dw, dbias}, options, context));
}

}  // namespace gradine
