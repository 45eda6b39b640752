#include <gradine/ops/attention.h>

#include "cpu/gemm/scaled.h"
#include "ops/attention/cpu/plan.h"
#include "ops/attention/decomposition.h"
#include "ops/attention/reference.h"
#include "ops/attention/shape.h"
#include "ops/families.h"
#include "runtime/call.h"

namespace gradine {
namespace attention {
namespace {

Shape checked_result(const Inference& call) {
  // A plan puts one more axis before them, for partial sums.
  for (const Ports input : {kQ, kK, kV}) call.expect_rank(input, 2, kMaxRank - 1);
  const Sizes sizes(call);
  return sizes.stack(sizes.queries, sizes.value_size);
}

/// The errors of TF32 products that feed one another add up past the bound of `fast`.
void rule_out_tf32(Inference& call) {
  if (call.precision == Precision::fast && call.inputs[kQ].device() != Device::cpu)
    call.precision = Precision::normal;
}

void infer_forward(Inference& call) {
  rule_out_tf32(call);
  call.deduce_like(0, checked_result(call), call.inputs[kQ]);
}

void infer_backward(Inference& call) {
  rule_out_tf32(call);
  call.expect_shape(kDy, checked_result(call));
  for (const Ports input : {kQ, kK, kV, kMask}) {
    const Spec& spec = call.inputs[input];
    if (spec && is_floating(spec.dtype())) call.deduce_like(input, spec.shape(), spec);
  }
}

/// With the results of an empty problem, which are zeros.
PlanFunction or_zeros(PlanFunction plan_steps) {
  return [plan_steps = std::move(plan_steps)](Planner& plan) {
    if (!Sizes(plan.signature()).is_empty()) return plan_steps(plan);
    for (std::size_t i = 0; i < plan.signature().outputs.size(); ++i) plan.fill(0, plan.output(i));
  };
}

/// Of so many products over the features of keys, and over those of values.
template <int kOfKeys, int kOfValues>
double flops_of(const Signature& call) {
  const Sizes sizes(call);
  // A causal attention skips the triangle of keys that come after their query.
  const Index side = sizes.is_causal ? std::min(sizes.queries, sizes.keys) : 0;
  const Index pairs = sizes.queries * (sizes.is_causal ? side : sizes.keys) - side * (side - 1) / 2;
  return 2 * static_cast<double>(sizes.batch.product() * pairs) *
         static_cast<double>(kOfKeys * sizes.key_size + kOfValues * sizes.value_size);
}

using PlanPass = void(Planner&, const gemm::Microkernel&);

template <PlanPass* kF32, PlanPass* kF64>
std::vector<Implementation> products() {
  const auto gains = [](const Signature& call) {
    const Sizes sizes(call);
    return gemm::gains_by_int16(sizes.queries, sizes.keys,
                                std::min(sizes.key_size, sizes.value_size));
  };
  const auto in_floats = [](Planner& plan) {
    const DType dtype = plan.signature().compute_type();
    (dtype == DType::f64 ? kF64 : kF32)(plan, gemm::microkernel(dtype, plan.isa()));
  };
  return {
      gemm::in_int16(
          or_zeros([](Planner& plan) { kF32(plan, gemm::int16_microkernel(plan.isa())); }), gains),
      {"fused", or_zeros(in_floats)}};
}

}  // namespace
}  // namespace attention

std::vector<Operator> attention_operators() {
  using namespace attention;
  const Port mask{.name = "mask", .holds = Port::Holds::anything, .optional = true};
  const std::vector<Option> options{{"is_causal", &AttentionOptions::is_causal},
                                    {"scale", &AttentionOptions::scale}};
  return {
      {.name = "scaled_dot_product_attention",
       .doc = {"softmax(scale·q·kᵀ + mask)·v, for `q` [..., L, E], `k` [..., S, E] and `v` "
               "[..., S, V].\n\n"
               "`mask` broadcasts to [..., L, S]. A boolean one is true where a query sees a key. "
               "`scale` is 1/√E by default."},
       .inputs = {{"q"}, {"k"}, {"v"}, mask},
       .outputs = {{"y"}},
       .options = options,
       .infer = infer_forward,
       .implementations = products<plan_forward<float>, plan_forward<double>>(),
       .decomposition = or_zeros(decompose_forward),
       .reference = reference::scaled_attention,
       .gradient = {{"scaled_dot_product_attention_backward",
                     {"q", "k", "v", "mask", "dy"},
                     {"dq", "dk", "dv", "dmask"}}},
       .traits = {.reads_strided = true},
       .flops = flops_of<1, 1>,
       .examples = {"q=2x3x7x5:acbd k=2x3x19x5 v=2x3x19x16 mask=3x7x19",
                    "q=2x9x4 k=1x6x4:acb v=6x3 is_causal=true scale=0.7",
                    "q=5x8 k=3x8 v=3x5 mask=5x3:bool mask~integers:1",
                    "q=2x9x8 k=2x7x8 v=2x7x5 precision=fast"}},
      {.name = "scaled_dot_product_attention_backward",
       .backward_of = "scaled_dot_product_attention",
       .doc = {"The gradients of `scaled_dot_product_attention`."},
       .results = "AttentionGradients",
       .inputs = {{"q"}, {"k"}, {"v"}, mask, {"dy"}},
       .outputs = {gradient_port("dq"), gradient_port("dk"), gradient_port("dv"),
                   optional_port("dmask")},
       .options = options,
       .infer = infer_backward,
       .implementations = products<plan_backward<float>, plan_backward<double>>(),
       .decomposition = or_zeros(decompose_backward),
       .reference = reference::scaled_attention_backward,
       .traits = {.reads_strided = true, .writes_strided = true},
       .flops = flops_of<3, 2>,
       .examples = {"q=2x3x7x5:acbd k=2x3x19x5 v=2x3x19x16 mask=3x7x19 dy=2x3x7x16 dq=auto dk=auto "
                    "dv=auto dmask=auto",
                    "q=2x9x4 k=1x6x4:acb v=6x3 dy=2x9x3 dq+=2x9x4 dk=auto dv=auto is_causal=true",
                    "q=2x9x8 k=2x7x8 v=2x7x5 dy=2x9x5 dq=auto dk=auto dv=auto precision=fast"}},
  };
}

Tensor ops::scaled_dot_product_attention(const Tensor& q, const Tensor& k, const Tensor& v,
                                         const Tensor& mask, const Output& y,
                                         const AttentionOptions& options, const Context& context) {
  return call(families::attention, "scaled_dot_product_attention", {q, k, v, mask}, {y}, options,
              context)[0];
}

ops::AttentionGradients ops::scaled_dot_product_attention_backward(
    const Tensor& q, const Tensor& k, const Tensor& v, const Tensor& mask, const Tensor& dy,
    const Output& dq, const Output& dk, const Output& dv, const Output& dmask,
    const AttentionOptions& options, const Context& context) {
  const std::vector<Tensor> made =
      call(families::attention, "scaled_dot_product_attention_backward", {q, k, v, mask, dy},
           {dq, dk, dv, dmask}, options, context);
  return {made[0], made[1], made[2], made[3]};
}

}  // namespace gradine
