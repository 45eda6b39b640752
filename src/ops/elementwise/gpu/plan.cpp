#include "gpu/engines/map.h"
#include "ops/elementwise/formula.h"
#include "ops/elementwise/gpu/kernels.h"
#include "ops/families.h"
#include "runtime/broadcast.h"

namespace gradine {

template <>
inline constexpr std::array kNames<gpu::Unary>{
    "relu", "relu6",     "leaky_relu",   "sigmoid",    "tanh", "silu",
    "gelu", "tanh_gelu", "hard_sigmoid", "hard_swish", "clip", "neg",
    "abs",  "exp",       "log",          "sqrt",       "erf"};
template <>
inline constexpr std::array kNames<gpu::Binary>{"add",
                                                "sub",
                                                "mul",
                                                "div",
                                                "maximum",
                                                "minimum",
                                                "pow",
                                                "prelu",
                                                "relu_backward",
                                                "relu6_backward",
                                                "leaky_relu_backward",
                                                "sigmoid_backward",
                                                "tanh_backward",
                                                "silu_backward",
                                                "gelu_backward",
                                                "tanh_gelu_backward",
                                                "hard_sigmoid_backward",
                                                "hard_swish_backward",
                                                "clip_backward",
                                                "abs_backward",
                                                "sqrt_backward",
                                                "erf_backward"};
template <>
inline constexpr std::array kNames<gpu::Ternary>{"prelu_backward",   "mul_backward",
                                                 "div_backward",     "maximum_backward",
                                                 "minimum_backward", "pow_backward"};

namespace gpu {
namespace {

/// Two outputs are the gradients of the first two inputs, and the last input is dy.
template <class T>
void add_formula(Planner& plan, const std::vector<Buffer>& inputs) {
  const Formula formula = formula_of(plan.signature());
  const std::array constants{static_cast<T>(formula.constants[0]),
                             static_cast<T>(formula.constants[1])};
  if (inputs.size() == 1) {
    const UnaryFormula<T> function{{}, parse_name<Unary>(formula.name), constants};
    return add_map(plan, function, inputs, {plan.output(0)});
  }
  if (inputs.size() == 2) {
    const BinaryFormula<T> function{{}, parse_name<Binary>(formula.name), constants};
    return add_map(plan, function, inputs, {plan.output(0)});
  }
  const Buffer& whole = *std::ranges::find(inputs, inputs.back().shape(), &Buffer::shape);
  for (const std::size_t i : {0, 1}) {
    if (plan.output(i).count() == 0) continue;
    add_map_sum(plan, TernaryFormula<T>{{}, parse_name<Ternary>(formula.name), i == 1}, inputs,
                whole, stretched_axes(inputs[i].shape(), whole.shape()), plan.output(i));
  }
}

void plan_elementwise(Planner& plan) {
  std::vector<Buffer> inputs(plan.signature().inputs.size());
  for (std::size_t i = 0; i < inputs.size(); ++i) inputs[i] = plan.input(i);
  if (plan.signature().op->name.starts_with("prelu")) {
    const Shape aligned = aligned_slopes(inputs[0].shape(), inputs[1].count());
    inputs[1] = with_unit_axes(plan, inputs[1], aligned);
  }
  (computes_in_f64(plan.signature()) ? add_formula<double> : add_formula<float>)(plan, inputs);
}

}  // namespace

std::vector<Entry> elementwise_entries() {
  return for_each_of(elementwise_operators(), {"map", plan_elementwise});
}

}  // namespace gpu
}  // namespace gradine
