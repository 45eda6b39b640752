#include "ops/elementwise/cpu/plan.h"

#include "cpu/engines/map_sum.h"
#include "ops/elementwise/cpu/kernels.h"
#include "ops/elementwise/formula.h"
#include "runtime/broadcast.h"

namespace gradine::cpu {
namespace {

/// Two outputs are the gradients of the first two inputs, and the last input is dy.
template <class T>
void add_formula(Planner& plan, std::vector<Buffer> inputs) {
  const Formula formula = formula_of(plan.signature());
  const auto& microkernels = ElementwiseKernels<T>::get(plan.isa())[formula.name].microkernels;
  for (Buffer& input : inputs) {
    if (input.count() == 1) input = plan.converted(input, dtype_of<T>());
  }
  if (plan.signature().outputs.size() == 1) {
    add_map<T>(plan, microkernels[0], inputs, {plan.output(0)}, formula.constants);
    return;
  }
  const Buffer& whole = *std::ranges::find(inputs, inputs.back().shape(), &Buffer::shape);
  for (std::size_t i = 0; i < microkernels.size(); ++i) {
    if (plan.output(i).count() == 0) continue;
    add_map_sum<T>(plan, microkernels[i], inputs, whole,
                   stretched_axes(inputs[i].shape(), whole.shape()), plan.output(i),
                   formula.constants);
  }
}

void add_integer_formula(Planner& plan, const elementwise::IntegerFormula& formula) {
  const std::vector<Buffer> inputs = formula_inputs(plan);
  const auto microkernel = [formula, last = inputs.size() - 1](const MapSpan<Index>& span) {
    const Index* const a = span.inputs[0];
    const Index* const b = span.inputs[std::min<std::size_t>(1, last)];
    const Index* const c = span.inputs[last];
    for (Index i = 0; i < span.size; ++i) span.outputs[0][i] = formula(a[i], b[i], c[i]);
  };
  add_map<Index>(plan, microkernel, inputs, {plan.output(0)});
}

}  // namespace

void plan_elementwise(Planner& plan) {
  if (const auto formula = integer_formula_of(plan.signature())) {
    return add_integer_formula(plan, *formula);
  }
  const auto add = computes_in_f64(plan.signature()) ? add_formula<double> : add_formula<float>;
  add(plan, formula_inputs(plan));
}

}  // namespace gradine::cpu
