#include "compiler/fused/fused.h"
#include "runtime/broadcast.h"

namespace gradine {

std::string Spelling<Formula>::print(const Formula& formula) {
  std::span<const double> constants = formula.constants;
  while (!constants.empty() && constants.back() == 0)
    constants = constants.first(constants.size() - 1);
  if (formula.name.empty()) return "none";
  return constants.empty() ? formula.name : text("{}@{}", formula.name, join(constants, ","));
}

Formula Spelling<Formula>::parse(std::string_view word) {
  const auto parts = split(word, '@');
  Formula formula{word == "none" ? "" : std::string(parts.front())};
  if (parts.size() == 1) return formula;
  const auto constants = split(parts.back(), ',');
  require(parts.size() == 2 && constants.size() <= formula.constants.size(), "'{}' is no function",
          word);
  std::ranges::transform(constants, formula.constants.begin(), parse_real);
  return formula;
}

/// "add:0,1/relu:-1"
template <>
struct Spelling<std::vector<fused::Stage>> {
  static std::string print(const std::vector<fused::Stage>& stages) {
    std::vector<std::string> words;
    words.reserve(stages.size());
    for (const auto& [formula, operands] : stages) {
      words.push_back(text("{}:{}", Spelling<Formula>::print(formula), join(operands, ",")));
    }
    return join(words, "/");
  }

  static std::vector<fused::Stage> parse(std::string_view word) {
    std::vector<fused::Stage> stages;
    for (const std::string_view stage : split(word, '/')) {
      const auto parts = split(stage, ':');
      require(parts.size() == 2, "'{}' is no stage, such as add:0,1", stage);
      stages.push_back({Spelling<Formula>::parse(parts[0]), Spelling<Dims>::parse(parts[1])});
    }
    return stages;
  }
};

namespace fused {
namespace {

void check_stage(const Stage& stage, bool is_first, Index inputs) {
  const std::string_view name = stage.formula.name;
  const Operator* const found = operator_of(stage.formula);
  if (found == nullptr) fail("{} cannot be a stage", name);
  const Operator& op = *found;
  const auto exists = [&](Index operand) {
    return operand >= (is_first ? 0 : Stage::kPrevious) && operand < inputs;
  };
  require(
      stage.operands.size() == std::ssize(op.inputs) && std::ranges::all_of(stage.operands, exists),
      "{} has the operands {}, expected {} of the {} inputs", name, stage.operands,
      op.inputs.size(), inputs);
}

void infer_chain(Inference& call) {
  const std::vector<Stage>& stages = call.options<ChainOptions>().stages;
  require(!stages.empty(), "there are no stages");
  require(call.inputs.size() < kMaxMapOperands, "got {} inputs, expected fewer than {}",
          call.inputs.size(), kMaxMapOperands);
  for (const Stage& stage : stages)
    check_stage(stage, &stage == stages.data(), std::ssize(call.inputs));
  const Shape& shape = call.given_shape(0);
  for (const Spec& input : call.inputs) {
    require(broadcasts_to(input.shape(), shape),
            "an input has shape {}, which does not broadcast to {}", input.shape(), shape);
  }
  call.deduce_like(0, shape, call.inputs[0]);
}

/// Forward or backward.
void infer_normalize(Inference& call) {
  const Formula& activation = call.options<NormalizeOptions>().activation;
  const bool only_adds = activation.name.empty() && call.outputs.size() == 1 && call.inputs[kOther];
  require(only_adds || is_activation(activation), "'{}' is no activation", activation.name);
  call.expect_rank(kX, 2, 5);
  const Spec& x = call.inputs[kX];
  call.expect_shape(kOther, x.shape());
  for (std::size_t i = kScale; i <= kBias; ++i) call.expect_shape(i, {x.shape()[1]});
  call.deduce_like(0, x.shape(), x);
  for (std::size_t i = 1; i < call.outputs.size(); ++i)
    call.deduce(i, {x.shape()[1]}, call.compute_type());
}

std::vector<Operator> describe() {
  const Operator& backward = find_operator("batch_norm_backward");
  std::vector<Port> gradient_inputs = backward.inputs;
  gradient_inputs.push_back({.name = "bias", .optional = true});
  std::vector<Port> inputs = gradient_inputs;
  inputs[kOther] = {.name = "addend", .optional = true};
  const std::vector<Option> options{{"activation", &NormalizeOptions::activation},
                                    {"training", &NormalizeOptions::training}};

  Operator statistics = find_operator("batch_norm");
  statistics.name = "batch_statistics";
  statistics.outputs[0].optional = true;
  statistics.traits.role = FusionRole::statistics;
  return {
      statistics,
      conv_operator(),
      linear_operator(),
      linear_backward_operator(),
      {.name = "chain",
       .inputs = {{"x"}},
       .outputs = {{"y"}},
       .options = {{"stages", &ChainOptions::stages}},
       .infer = infer_chain,
       .implementations = {{"map",
                            [](Planner& plan) {
                              (plan.output(0).dtype() == DType::f64 ? Cpu<double>::chain
                                                                    : Cpu<float>::chain)(plan);
                            }}},
       .reference = reference::chain,
       .variadic = true,
       .traits = {.in_place = true},
       .examples = {}},
      {.name = "normalize",
       .inputs = inputs,
       .outputs = {{"y"}},
       .options = options,
       .infer = infer_normalize,
       .implementations = {{"tiles", by_type(Cpu<float>::normalize, Cpu<double>::normalize)}},
       .reference = reference::normalize,
       .traits = {.in_place = true},
       .examples = {}},
      {.name = "normalize_backward",
       .inputs = gradient_inputs,
       .outputs = backward.outputs,
       .options = options,
       .infer = infer_normalize,
       .implementations = {{"tiles", by_type(Cpu<float>::normalize_backward,
                                             Cpu<double>::normalize_backward)}},
       .reference = reference::normalize_backward,
       .examples = {}},
  };
}

}  // namespace

bool is_activation(const Formula& formula) {
  const Operator* const op = operator_of(formula);
  return op != nullptr &&
         (op->traits.role == FusionRole::activation || op->traits.role == FusionRole::rectifier);
}

bool is_gate(const Formula& formula) {
  const Operator* const op = operator_of(formula);
  return op != nullptr && !op->backward_of.empty() &&
         is_activation(with_operator(formula, op->backward_of));
}

Formula gradient_of(const Formula& activation) {
  return with_operator(activation, operator_of(activation)->gradient.front().op);
}

std::vector<Operator> operators() { return describe(); }

}  // namespace fused
}  // namespace gradine
