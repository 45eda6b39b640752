#include "gpu/engines/map.h"
#include "ops/elementwise/formula.h"
#include "ops/elementwise/gpu/kernels.h"
#include "ops/families.h"
#include "runtime/broadcast.h"

namespace gradine::gpu {
namespace {

/// Two outputs are the gradients of the first two inputs, and the last input is dy.
template <class T>
void add_formula(Planner& plan, const std::vector<Buffer>& inputs) {
  const Formula formula = formula_of(plan.signature());
  const auto keyed = KeyedFormula<T>::of(formula);
  if (inputs.size() == 1)
    return add_map(plan, UnaryFormula<T>{{}, keyed}, inputs, {plan.output(0)});
  if (inputs.size() == 2)
    return add_map(plan, BinaryFormula<T>{{}, keyed}, inputs, {plan.output(0)});
  if (plan.signature().outputs.size() == 1) {
    return add_map(plan, TernaryFormula<T>{{}, key_of(formula.name)}, inputs, {plan.output(0)});
  }
  const Buffer& whole = *std::ranges::find(inputs, inputs.back().shape(), &Buffer::shape);
  for (const std::size_t i : {0, 1}) {
    if (plan.output(i).count() == 0) continue;
    add_map_sum(plan, TernaryFormula<T>{{}, key_of(formula.name), i == 1}, inputs, whole,
                stretched_axes(inputs[i].shape(), whole.shape()), plan.output(i));
  }
}

void plan_elementwise(Planner& plan) {
  std::vector<Buffer> inputs = formula_inputs(plan);
  if (const auto formula = integer_formula_of(plan.signature())) {
    inputs.resize(IntegerMap::kInputs);
    return add_map(plan, IntegerMap{{}, *formula}, inputs, {plan.output(0)});
  }
  const bool is_wide = computes_in_f64(plan.signature());
  if (is_wide && plan.signature().op->outputs[0].holds == Port::Holds::booleans) {
    inputs.resize(WidePredicate::kInputs);
    return add_map(plan, WidePredicate{{}, key_of(plan.signature().op->name)}, inputs,
                   {plan.output(0)});
  }
  (is_wide ? add_formula<double> : add_formula<float>)(plan, inputs);
}

}  // namespace

std::vector<Entry> elementwise_entries() {
  std::vector<Operator> mapped = elementwise_operators();
  std::erase_if(mapped, [](const Operator& op) { return op.implementations.empty(); });
  return for_each_of(mapped, {"map", plan_elementwise});
}

}  // namespace gradine::gpu
