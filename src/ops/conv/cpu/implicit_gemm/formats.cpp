// When the implicit GEMM multiplies in bf16 or in int16.
#include "cpu/gemm/scaled.h"
#include "ops/conv/cpu/implicit_gemm/implicit_gemm.h"
#include "ops/conv/cpu/winograd/winograd.h"

namespace gradine {
namespace {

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

Support supports_bf16(const Signature& call, const ConvCall& conv) {
  const Spec& first = call.inputs[0];
  const Spec& second = call.inputs[1];
  const Support support = conv.pass == ConvPass::backward_weights
                              ? gemm::supports_bf16(call, {first, second}, {}, {})
                              : gemm::supports_bf16(call, {first}, second, call.outputs[0]);
  if (support && loses_to_winograd(conv)) return "Winograd's algorithm in f32 does less";
  return support;
}

bool Int16Gemm::is_preferred(const ConvCall& call) {
  const ConvShape& shape = call.shape;
  const Index phases = extents(shape.window, &WindowAxis::stride).product();
  if (shape.is_empty() || (phases == 1 && WinogradConv<float>::supports(call))) return false;
  // Fewer channels than these make runs too short to convert quickly.
  constexpr Index kShortestRun = 16;
  const Index pixels = shape.y_shape().product() / (shape.groups * shape.out_channels);
  if (call.pass == ConvPass::backward_data) {
    const Index taps = ceil_div(shape.taps(), phases);
    return gemm::gains_by_int16(pixels, shape.in_channels, taps * shape.out_channels);
  }
  const WindowAxis& width = shape.window.back();
  const bool taps_join = shape.groups == 1 && width.dilation == 1;
  return shape.in_channels * (taps_join ? width.kernel : 1) >= kShortestRun &&
         gemm::gains_by_int16(pixels, shape.out_channels, shape.taps() * shape.in_channels);
}

}  // namespace gradine
