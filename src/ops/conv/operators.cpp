// The six operators, and the algorithms that each tries.
#include <gradine/ops/conv.h>

#include "cpu/gemm/microkernel.h"
#include "ops/conv/cpu/col2im/col2im.h"
#include "ops/conv/cpu/grouped/grouped.h"
#include "ops/conv/cpu/im2col/im2col.h"
#include "ops/conv/cpu/implicit_gemm/implicit_gemm.h"
#include "ops/conv/cpu/passes.h"
#include "ops/conv/cpu/winograd/winograd.h"
#include "runtime/call.h"

namespace gradine {
namespace {

using conv_passes::BackwardData;
using conv_passes::BackwardWeights;
using conv_passes::Forward;
using conv_passes::kTransposed;

template <class Pass>
ConvCall conv_call(const Signature& call) {
  const bool is_gradient = Pass::kPass == ConvPass::backward_weights;
  return {Pass::shape(call), Pass::kPass, call.precision,
          is_gradient ? call.outputs[0] : call.inputs[1]};
}

template <class Pass, template <class> class Algorithm>
Implementation implementation(std::string_view name) {
  const auto in_type = []<class T>(T) {
    return [](Planner& plan) {
      constexpr bool kConverts = requires { Algorithm<T>::kConverts; };
      Pass::template plan<Algorithm<T>>(
          plan, {plan, Pass::shape(plan.signature()), dtype_of<T>(), kConverts});
    };
  };
  return conv_implementation<Algorithm, conv_call<Pass>>(name, in_type(float{}), in_type(double{}));
}

template <class Pass>
Implementation in_pairs() {
  const auto plan_steps = [](Planner& plan) {
    Pass::template plan<ImplicitGemm>(plan, {plan, Pass::shape(plan.signature()), DType::bf16});
  };
  return gemm::in_pairs(
      plan_steps, [](const Signature& call) { return supports_bf16(call, conv_call<Pass>(call)); });
}

template <class Pass>
std::vector<Implementation> algorithms_of() {
  std::vector<Implementation> list{implementation<Pass, GroupedConv>("grouped")};
  if constexpr (Pass::kPass != ConvPass::backward_weights) {
    list.push_back(implementation<Pass, Col2imConv>("scatter"));
  }
  list.push_back(in_pairs<Pass>());
  list.push_back(implementation<Pass, WinogradConv>("winograd"));
  list.push_back(implementation<Pass, Im2colConv>("columns"));
  list.push_back(implementation<Pass, ImplicitGemmConv>("gemm"));
  return list;
}

/// Gives the outline of an operator its options and its functions.
template <template <class> class Kind, class Options>
Operator describe(Operator op) {
  using Pass = Kind<Options>;
  op.options = {{"stride", &Options::stride},
                {"padding", &Options::padding},
                {"dilation", &Options::dilation},
                {"groups", &Options::groups}};
  if constexpr (kTransposed<Options>)
    op.options.emplace_back("output_padding", &Options::output_padding);
  op.infer = Pass::infer;
  op.implementations = algorithms_of<Pass>();
  op.reference = Pass::reference;
  op.flops = [](const Signature& call) { return Pass::shape(call).flops(); };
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
      describe<Forward, ConvOptions>(
          {.name = "conv",
           .doc = {"Convolves `x`, [N, C, spatial...], over one, two or three spatial axes.\n\n"
                   "`w` is [O, C/G, kernel...] or [G, O/G, C/G, kernel...] for G groups, and "
                   "`bias` is [O]."},
           .inputs = forward,
           .outputs = {{"y"}},
           .gradient = {{"conv_backward_data", {"dy", "w"}, {"dx"}},
                        {"conv_backward_weights", {"x", "dy"}, {"dw", "dbias"}}},
           .traits = {.role = FusionRole::convolution},
           .examples = {"x=2x5x9x8 w=19x5x3x3 bias=19 padding=1",
                        "x=2x19x9x8:nhwc w=19x1x3x2 bias=19 stride=2,1 padding=same groups=19",
                        "x=2x6x23 w=2x5x3x4 stride=3 dilation=2 padding=1/-1",
                        "x=2x24x8x7:nhwc w=17x24x3x3 bias=17 padding=1",
                        "x=2x9x6x5 w=3x9x3x2 bias=3 padding=1",
                        "x=2x10x5x4:nhwc:bf16 w=19x10x3x2:bf16 bias=19 padding=1",
                        "x=1x3x4x5x6:nCdhw4c w=4x3x2x3x1 padding=1,0,2 stride=1,2,2"}}),
      describe<BackwardData, ConvOptions>(
          {.name = "conv_backward_data",
           .backward_of = "conv",
           .doc = {"The gradient of `conv` for `x`. `dx` needs a shape."},
           .inputs = {{"dy"}, {"w"}},
           .outputs = {shaped_port("dx")},
           .examples = {"dy=2x7x5x4 w=7x19x3x3 dx=2x19x9x8 stride=2 padding=1",
                        "dy=2x24x8x7 w=24x16x3x3 dx=2x16x8x7 padding=1",
                        "dy=2x9x4x3 w=9x3x5x5 dx=2x3x8x6 stride=2 padding=2",
                        "dy=2x7x3x2:bf16 w=7x19x3x3:bf16 dx=2x19x5x4:bf16 stride=2 padding=1",
                        "dy=2x19x7x6:nhwc w=19x1x3x3 dx+=2x19x9x8:nhwc groups=19"}}),
      describe<BackwardWeights, ConvOptions>(
          {.name = "conv_backward_weights",
           .backward_of = "conv",
           .doc = {"The gradients of `conv` for `w` and `bias`. Either may be skipped, and `dw` "
                   "needs a shape."},
           .results = "WeightGradients",
           .inputs = {{"x"}, {"dy"}},
           .outputs = weights,
           .examples = {"x=2x5x9x8 dy=2x19x9x8 dw=19x5x3x3 dbias=auto padding=1",
                        "x=2x24x8x7 dy=2x17x8x7 dw=17x24x3x3 padding=1",
                        "x=2x5x5x4:bf16 dy=2x19x3x3:bf16 dw=19x5x3x2 dbias=auto",
                        "x=2x19x9x8:nhwc dy=2x19x4x3:nChw8c dw+=19x1x1x3x3:Goihw8g stride=2"}}),
      describe<Forward, ConvTransposeOptions>(
          {.name = "conv_transpose",
           .doc = {"The transposed convolution. `w` is [C, O/G, kernel...] or [G, C/G, O/G, "
                   "kernel...].\n\n"
                   "`output_padding`, which is less than the stride or the dilation, lengthens the "
                   "result.",
                   "The transposed convolution. `w` is [C, O/G, kernel...] or [G, C/G, O/G, "
                   "kernel...]."},
           .inputs = forward,
           .outputs = {{"y"}},
           .gradient = {{"conv_transpose_backward_data", {"dy", "w"}, {"dx"}},
                        {"conv_transpose_backward_weights", {"x", "dy"}, {"dw", "dbias"}}},
           .examples = {"x=2x5x4x3 w=5x19x3x3 bias=19 stride=2 padding=1 output_padding=1,0",
                        "x=3x24x8x8 w=24x16x3x3 bias=16 padding=1",
                        "x=2x9x4x3 w=9x3x4x4 bias=3 stride=2 padding=1",
                        "x=2x9x5 w=9x1x4 stride=2 padding=same groups=9",
                        "x=2x6x5:bf16 w=6x9x3:bf16 bias=9 stride=2",
                        "x=1x4x3x3 w=2x2x3x2x2 dilation=3 output_padding=2"}}),
      describe<BackwardData, ConvTransposeOptions>(
          {.name = "conv_transpose_backward_data",
           .backward_of = "conv_transpose",
           .doc = {"The gradient of `conv_transpose` for `x`. `dx` needs a shape."},
           .inputs = {{"dy"}, {"w"}},
           .outputs = {shaped_port("dx")},
           .examples = {"dy=2x7x8x6 w=5x7x2x2 dx=2x5x4x3 stride=2",
                        "dy=2x9x7 w=9x1x3 dx=2x9x5 groups=9",
                        "dy=2x24x10x9 w=16x24x3x3 dx=2x16x8x7", "dy=2x9x7 w=3x9x3 dx=2x3x5",
                        "dy=2x5x7:bf16 w=9x5x3:bf16 dx=2x9x5"}}),
      describe<BackwardWeights, ConvTransposeOptions>(
          {.name = "conv_transpose_backward_weights",
           .backward_of = "conv_transpose",
           .doc = {"The gradients of `conv_transpose` for `w` and `bias`. `dw` needs a shape."},
           .results = "WeightGradients",
           .inputs = {{"x"}, {"dy"}},
           .outputs = weights,
           .examples = {"x=2x5x4x3 dy=2x7x8x6 dw=5x7x2x2 dbias=auto stride=2",
                        "x=2x9x5 dy=2x9x7 dw=9x1x3 groups=9",
                        "x=2x16x8x7 dy=2x24x10x9 dw=16x24x3x3",
                        "x=2x9x5:bf16 dy=2x5x7:bf16 dw=9x5x3 dbias=auto"}}),
  };
}

Tensor ops::conv(const Tensor& x, const Tensor& w, const Tensor& bias, const Output& y,
                 const ConvOptions& options, const Context& context) {
  return call("conv", {x, w, bias}, {y}, options, context)[0];
}

Tensor ops::conv_backward_data(const Tensor& dy, const Tensor& w, const Output& dx,
                               const ConvOptions& options, const Context& context) {
  return call("conv_backward_data", {dy, w}, {dx}, options, context)[0];
}

ops::WeightGradients ops::conv_backward_weights(const Tensor& x, const Tensor& dy, const Output& dw,
                                                const Output& dbias, const ConvOptions& options,
                                                const Context& context) {
  return weight_gradients(call("conv_backward_weights", {x, dy}, {dw, dbias}, options, context));
}

Tensor ops::conv_transpose(const Tensor& x, const Tensor& w, const Tensor& bias, const Output& y,
                           const ConvTransposeOptions& options, const Context& context) {
  return call("conv_transpose", {x, w, bias}, {y}, options, context)[0];
}

Tensor ops::conv_transpose_backward_data(const Tensor& dy, const Tensor& w, const Output& dx,
                                         const ConvTransposeOptions& options,
                                         const Context& context) {
  return call("conv_transpose_backward_data", {dy, w}, {dx}, options, context)[0];
}

ops::WeightGradients ops::conv_transpose_backward_weights(const Tensor& x, const Tensor& dy,
                                                          const Output& dw, const Output& dbias,
                                                          const ConvTransposeOptions& options,
                                                          const Context& context) {
  return weight_gradients(
      call("conv_transpose_backward_weights", {x, dy}, {dw, dbias}, options, context));
}

}  // namespace gradine
