#include "ops/elementwise/cpu/plan.h"

#include "cpu/engines/map_sum.h"
#include "cpu/engines/reduction.h"
#include "ops/elementwise/cpu/integer_kernels.h"
#include "ops/elementwise/cpu/kernels.h"
#include "ops/elementwise/formula.h"
#include "runtime/broadcast.h"

namespace gradine::cpu {
namespace {

/// Adds the steps that set the gradient of one factor of a product, from dy and the other factor.
template <class T>
void add_product_gradient(Planner& plan, const Buffer& dy, const Buffer& other, const Spec& whole,
                          const Dims& axes, const Buffer& gradient) {
  const auto& mul = ElementwiseKernels<T>::get(plan.isa())["mul"];
  if (gradient.shape() == whole.shape())
    return add_map<T>(plan, mul.microkernels[0], {dy, other}, {gradient}, {}, mul.converting);
  if (sums_products<T>(plan, dy, other)) return add_product_sum<T>(plan, dy, other, axes, gradient);
  add_map_sum<T>(plan, mul.microkernels[0], {dy, other}, whole, axes, gradient);
}

/// Two outputs are the gradients of the first two inputs, and the last input is dy.
template <class T>
void add_formula(Planner& plan, std::vector<Buffer> inputs) {
  const Formula formula = formula_of(plan.signature());
  const auto& [name, microkernels, converting] =
      ElementwiseKernels<T>::get(plan.isa())[formula.name];
  for (Buffer& input : inputs) {
    if (input.count() == 1) input = plan.converted(input, dtype_of<T>());
  }
  if (plan.signature().outputs.size() == 1) {
    add_map<T>(plan, microkernels[0], inputs, {plan.output(0)}, formula.constants, converting);
    return;
  }
  const Buffer& whole = *std::ranges::find(inputs, inputs.back().shape(), &Buffer::shape);
  for (std::size_t i = 0; i < microkernels.size(); ++i) {
    if (plan.output(i).count() == 0) continue;
    const Dims axes = stretched_axes(inputs[i].shape(), whole.shape());
    if (name == "mul_backward") {
      add_product_gradient<T>(plan, inputs.back(), inputs[1 - i], whole, axes, plan.output(i));
    } else {
      add_map_sum<T>(plan, microkernels[i], inputs, whole, axes, plan.output(i), formula.constants);
    }
  }
}

void add_integer_formula(Planner& plan, const elementwise::IntegerFormula& formula) {
  auto* const kernel =
      IntegerKernels::get(plan.isa()).arithmetic[static_cast<std::size_t>(formula.function)];
  add_map<Index>(plan, std::bind_front(kernel, formula), formula_inputs(plan), {plan.output(0)});
}

/// Null unless the problem is a logical operator on booleans.
MapKernel<bool>* logic_on_bytes(const Planner& plan) {
  const Signature& call = plan.signature();
  const auto is_boolean = [](const Spec& spec) { return spec.dtype() == DType::boolean; };
  if (!std::ranges::all_of(call.inputs, is_boolean)) return nullptr;
  const auto kernels = IntegerKernels::get(plan.isa()).logic;
  const auto found =
      std::ranges::find(kernels, formula_of(call).name, &IntegerKernels::Logic::name);
  return found != kernels.end() ? found->microkernel : nullptr;
}

}  // namespace

void plan_elementwise(Planner& plan) {
  if (const auto formula = integer_formula_of(plan.signature())) {
    return add_integer_formula(plan, *formula);
  }
  if (MapKernel<bool>* const logic = logic_on_bytes(plan)) {
    return add_map<bool>(plan, logic, formula_inputs(plan), {plan.output(0)});
  }
  const auto add = computes_in_f64(plan.signature()) ? add_formula<double> : add_formula<float>;
  add(plan, formula_inputs(plan));
}

}  // namespace gradine::cpu
