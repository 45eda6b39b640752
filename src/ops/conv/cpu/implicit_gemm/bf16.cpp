// When the implicit GEMM multiplies in bf16.
#include "cpu/gemm/microkernel.h"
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

}  // namespace gradine
