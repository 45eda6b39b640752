#include "cpu/gemm/microkernel.h"

#include "runtime/signature.h"

namespace gradine::gemm {

Layout Microkernel::packed(const Dims& order, int column_axis, int depth_axis) const {
  const std::array blocks{Layout::Block{column_axis, static_cast<int>(nr)},
                          Layout::Block{depth_axis, static_cast<int>(kr)}};
  return Layout::ordered(order, std::span(blocks).first(kr > 1 ? 2 : 1));
}

const Microkernel& microkernel(DType operands, Isa isa) {
  if (operands == DType::bf16) return bf16_microkernel(isa);
  return operands == DType::f64 ? float_microkernel<double>(isa) : float_microkernel<float>(isa);
}

Support supports_bf16(const Signature& call, std::initializer_list<Spec> data, const Spec& weights,
                      const Spec& result) {
  const auto is_bf16 = [](const Spec& spec) { return spec.dtype() == DType::bf16; };
  if (!std::ranges::all_of(data, is_bf16)) return "it needs bf16 data";
  if (call.compute_type() == DType::f64) return "it sums in f32";
  const bool may_round = call.precision == Precision::bf16 && is_bf16(result);
  if (result && !is_bf16(weights) && !may_round) {
    return "it rounds weights only for a bf16 result at the precision bf16";
  }
  return kSupported;
}

Implementation in_pairs(PlanFunction plan, Support (*supports)(const Signature&)) {
  return {"pairs", std::move(plan), supports,
          [](const Signature&) { return platform::cpu().fast_bf16; }};
}

}  // namespace gradine::gemm
