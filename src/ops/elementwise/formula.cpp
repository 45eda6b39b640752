#include "ops/elementwise/formula.h"

#include "core/element.h"
#include "ops/families.h"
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
  for (const Operator& op : families::elementwise.operators()) {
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

std::optional<elementwise::IntegerFormula> integer_formula_of(const Signature& call) {
  using Function = elementwise::IntegerFormula::Function;
  using Entry = std::pair<std::string_view, Function>;
  static constexpr auto kFunctions = std::to_array<Entry>({
      {"floor", Function::identity},
      {"ceil", Function::identity},
      {"round", Function::identity},
      {"trunc", Function::identity},
      {"clip", Function::clip},
      {"neg", Function::neg},
      {"abs", Function::abs},
      {"add", Function::add},
      {"sub", Function::sub},
      {"mul", Function::mul},
      {"floor_divide", Function::floor_divide},
      {"remainder", Function::remainder},
      {"fmod", Function::fmod},
      {"maximum", Function::maximum},
      {"minimum", Function::minimum},
      {"pow", Function::pow},
      {"equal", Function::equal},
      {"not_equal", Function::not_equal},
      {"less", Function::less},
      {"less_equal", Function::less_equal},
      {"greater", Function::greater},
      {"greater_equal", Function::greater_equal},
      {"where", Function::where},
  });
  if (std::ranges::any_of(call.inputs, is_floating, &Spec::dtype) ||
      std::ranges::none_of(call.inputs, is_integer, &Spec::dtype)) {
    return {};
  }
  const Formula formula = formula_of(call);
  const auto* const found = std::ranges::find(kFunctions, formula.name, &Entry::first);
  if (found == kFunctions.end()) return {};
  return {{found->second, call.outputs[0].dtype(), from_double<Index>(formula.constants[0]),
           from_double<Index>(formula.constants[1])}};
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
