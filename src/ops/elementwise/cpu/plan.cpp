#include "ops/elementwise/cpu/plan.h"
#include "runtime/broadcast.h"

#include "cpu/engines/map_sum.h"
#include "ops/elementwise/cpu/kernels.h"
#include "ops/elementwise/formula.h"

namespace gradine::cpu {
namespace {

std::vector<Buffer> inputs_of(const Planner& plan) {
  std::vector<Buffer> inputs(plan.signature().inputs.size());
  for (std::size_t i = 0; i < inputs.size(); ++i) inputs[i] = plan.input(i);
  return inputs;
}

/// Two outputs are the gradients of the first two inputs, and the last input is dy.
template <class T>
void add_formula(Planner& plan, std::vector<Buffer> inputs) {
  const Formula formula = formula_of(plan.signature());
  const auto& leaves = ElementwiseKernels<T>::get(plan.isa())[formula.name].leaves;
  for (Buffer& input : inputs) {
    if (input.count() == 1) input = plan.converted(input, dtype_of<T>());
  }
  if (plan.signature().outputs.size() == 1) {
    add_map<T>(plan, leaves[0], inputs, {plan.output(0)}, formula.constants);
    return;
  }
  const Buffer& whole = *std::ranges::find(inputs, inputs.back().shape(), &Buffer::shape);
  for (std::size_t i = 0; i < leaves.size(); ++i) {
    if (plan.output(i).count() == 0) continue;
    add_map_sum<T>(plan, leaves[i], inputs, whole, stretched_axes(inputs[i].shape(), whole.shape()),
                   plan.output(i), formula.constants);
  }
}

void add_formula(Planner& plan, std::vector<Buffer> inputs) {
  const auto add = computes_in_f64(plan.signature()) ? add_formula<double> : add_formula<float>;
  add(plan, std::move(inputs));
}

}  // namespace

void plan_elementwise(Planner& plan) { add_formula(plan, inputs_of(plan)); }

void plan_prelu(Planner& plan) {
  std::vector<Buffer> inputs = inputs_of(plan);
  inputs[1] = with_unit_axes(plan, inputs[1], aligned_slopes(inputs[0].shape(), inputs[1].count()));
  add_formula(plan, std::move(inputs));
}

}  // namespace gradine::cpu
