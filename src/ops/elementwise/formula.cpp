#include "ops/elementwise/formula.h"

#include "runtime/broadcast.h"

namespace gradine {

Formula formula_of(const Operator& op, const std::any& options) {
  Formula formula{std::string(op.name)};
  std::size_t constants = 0;
  for (const Option& option : op.options) {
    if (option.number) {
      formula.constants.at(constants++) = option.number(options);
    } else if (const std::string choice = option.print(options); choice != option.default_value) {
      formula.name = text("{}_{}", choice, formula.name);
    }
  }
  return formula;
}

const Operator* operator_of(const Formula& formula) {
  for (const Operator& op : all_operators()) {
    if (!op.traits.elementwise || !formula.name.ends_with(op.name)) continue;
    if (formula.name == op.name) return &op;
    for (const Option& option : op.options) {
      for (const std::string_view choice : option.choices) {
        if (choice != option.default_value && formula.name == text("{}_{}", choice, op.name))
          return &op;
      }
    }
  }
  return nullptr;
}

Formula with_operator(const Formula& formula, std::string_view other) {
  const std::size_t prefix = formula.name.size() - operator_of(formula)->name.size();
  return {formula.name.substr(0, prefix).append(other), formula.constants};
}

std::vector<Buffer> formula_inputs(Planner& plan) {
  std::vector<Buffer> inputs(plan.signature().inputs.size());
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    inputs[i] = plan.input(i);
    if (!plan.signature().op->inputs[i].per_channel) continue;
    inputs[i] =
        with_unit_axes(plan, inputs[i], along_channels(inputs[0].shape(), inputs[i].count()));
  }
  return inputs;
}

}  // namespace gradine
