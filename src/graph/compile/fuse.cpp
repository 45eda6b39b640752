// Each rewrite changes one call of a pattern, and leaves the others for pruning to drop.
#include <gradine/ops/norm.h>

#include "graph/compile/passes.h"
#include "ops/choice.h"
#include "ops/fused/conv.h"
#include "ops/norm/ports.h"

namespace gradine::graph {
namespace {

Formula formula_of(const Call& call) {
  return gradine::formula_of(
      {.op = call.op, .inputs = {}, .outputs = {}, .accumulates = {}, .any_options = call.options});
}

/// The fused kernels of norms run on the CPU, along channels.
bool is_channels_last_on_cpu(const Spec& x) {
  return x == Spec(x.shape(), x.dtype(), Layout::channels_last(x.rank()));
}

class Patterns {
 public:
  explicit Patterns(Code& code) : code_(code), uses_(code) {}

  /// Null unless a call gives this very value as its first output.
  Call* producer(ValueId id) const {
    if (!code_.is_in_arena(id)) return nullptr;
    Call& call = code_.calls[uses_.producer(id)];
    return call.outputs[0] == id ? &call : nullptr;
  }

  /// The same, if only one call reads the value, and only once.
  Call* private_producer(const Call& reader, ValueId id) const {
    const auto shares_bytes = [&](ValueId other) {
      return other != kNoValue && code_.owner(other) == id;
    };
    Call* const call = producer(id);
    const bool is_private = call != nullptr && uses_.readers(id).size() == 1 &&
                            call->context == reader.context &&
                            std::ranges::count_if(reader.inputs, shares_bytes) == 1;
    return is_private ? call : nullptr;
  }

 private:
  Code& code_;
  Uses uses_;
};

bool is(const Call* call, std::string_view op) { return call != nullptr && call->op->name == op; }

}  // namespace

void fuse_norm_gradients(Code& code) {
  using namespace norm::backward;
  const Patterns graph(code);
  for (Call& call : code.calls) {
    if (!is(&call, "batch_norm_backward") || !is_channels_last_on_cpu(code.spec(call.inputs[kX])))
      continue;
    const Call* const gate = graph.private_producer(call, call.inputs[kDy]);
    if (gate == nullptr || !gate->op->name.ends_with("_backward")) continue;
    Formula activation = formula_of(*gate);
    activation.name.resize(activation.name.rfind('_'));
    // ReLU's gradient takes its result, which tells as much as its argument.
    const Call* forward = graph.producer(gate->inputs[0]);
    if (activation.name == "relu" && is(forward, "relu"))
      forward = graph.producer(forward->inputs[0]);
    if (!fused::is_activation(activation) || !is(forward, "batch_norm") ||
        forward->outputs[norm::forward::kMean] != call.inputs[kMean]) {
      continue;
    }
    call.op = &find_operator("normalize_backward");
    call.options =
        fused::NormalizeOptions{activation, std::any_cast<BatchNormOptions>(call.options).training};
    call.inputs[kDy] = gate->inputs[1];
    call.inputs.push_back(forward->inputs[norm::forward::kBias]);
  }
}

void fuse_norms(Code& code) {
  using namespace norm::forward;
  const Patterns graph(code);
  // Backwards, so that an activation takes the sum before it.
  std::vector<bool> is_taken(code.calls.size());
  for (Index position = std::ssize(code.calls) - 1; position >= 0; --position) {
    Call& last = code.calls[position];
    if (is_taken[position] || !is_formula(*last.op)) continue;
    const Spec y = code.spec(last.outputs[0]);
    const bool activates = fused::is_activation(formula_of(last));
    Call* norm = activates ? graph.private_producer(last, last.inputs[0]) : &last;
    const Call* const sum = is(norm, "add") ? norm : nullptr;
    ValueId addend = kNoValue;
    for (int i = 0; sum != nullptr && i < 2 && !is(norm, "batch_norm"); ++i) {
      norm = graph.private_producer(*sum, sum->inputs[i]);
      addend = sum->inputs[1 - i];
    }
    if (!is(norm, "batch_norm") || code.spec(norm->outputs[kY]) != y ||
        !is_channels_last_on_cpu(y) || (sum != nullptr && code.spec(addend) != y)) {
      continue;
    }

    if (sum != nullptr) is_taken[sum - code.calls.data()] = true;
    const DType sums = resolve(code.problem(*norm), norm->run_context().precision).compute_type();
    for (const std::size_t output : {kMean, kInverseDeviation}) {
      if (norm->outputs[output] == kNoValue)
        norm->outputs[output] = code.add_value(Spec({y.shape()[1]}, sums));
    }
    last.options = fused::NormalizeOptions{activates ? formula_of(last) : Formula()};
    last.op = &find_operator("normalize");
    last.inputs = {norm->inputs[kX],
                   addend,
                   norm->inputs[kScale],
                   norm->outputs[kMean],
                   norm->outputs[kInverseDeviation],
                   norm->inputs[kBias]};
    norm->op = &find_operator("batch_statistics");
  }
}

void fuse_convolutions(Code& code) {
  using namespace norm::forward;
  const Patterns graph(code);
  const auto algorithm = [&](const Call& call) {
    return choose(resolve(code.problem(call), call.run_context().precision), {})
        .implementation->name;
  };
  for (Call& next : code.calls) {
    const bool measures =
        is(&next, "batch_statistics") && std::any_cast<BatchNormOptions>(next.options).training;
    const bool activates = is_formula(*next.op) && fused::is_activation(formula_of(next));
    Call* const conv =
        activates ? graph.private_producer(next, next.inputs[0]) : graph.producer(next.inputs[0]);
    if (!(measures || activates) || !is(conv, "conv") || conv->context != next.context) continue;
    // Statistics must be those of the values as they are stored.
    const Spec& y = code.spec(conv->outputs[0]);
    if (y.device() != Device::cpu || (measures && size_of(y.dtype()) < 4)) continue;

    Call fusion = *conv;
    fused::ConvAndOptions options{std::any_cast<ConvOptions>(conv->options)};
    fusion.op = &find_operator("conv_and");
    fusion.inputs.resize(fusion.op->inputs.size(), kNoValue);
    fusion.outputs = next.outputs;
    fusion.outputs.resize(fusion.op->outputs.size(), kNoValue);
    if (measures) {
      options.momentum = std::any_cast<BatchNormOptions>(next.options).momentum;
      options.epsilon = std::any_cast<BatchNormOptions>(next.options).epsilon;
      fusion.outputs[kY] = conv->outputs[0];
      for (const std::size_t running : {kRunningMean, kRunningVariance})
        fusion.inputs[running] = next.inputs[running];
    } else {
      options.activation = formula_of(next);
    }
    fusion.options = options;
    const auto is_computed = [&](ValueId id) { return code.is_in_arena(id); };
    if (std::any_of(fusion.inputs.begin() + kRunningMean, fusion.inputs.end(), is_computed) ||
        algorithm(fusion) != algorithm(*conv))
      continue;
    *conv = std::move(fusion);
    std::ranges::fill(next.outputs, kNoValue);
  }
}

namespace {

/// A call as a chain of its inputs, if it can be one on the CPU without changing its arithmetic.
std::optional<fused::ChainOptions> as_chain(const Code& code, const Call& call) {
  if (is(&call, "chain")) return std::any_cast<fused::ChainOptions>(call.options);
  const Spec& y = code.spec(call.outputs[0]);
  const auto fits = [&](ValueId id) {
    return code.spec(id).rank() == 0 || code.spec(id).dtype() == y.dtype();
  };
  if (!is_formula(*call.op) || y.device() != Device::cpu || y.rank() == 0 ||
      !std::ranges::all_of(call.inputs, fits))
    return {};
  return fused::ChainOptions{
      {{formula_of(call), identity_order(static_cast<int>(call.inputs.size()))}}};
}

}  // namespace

void fuse_chains(Code& code) {
  // The first call's inputs must live until the second runs.
  constexpr Index kFarthest = 4;
  constexpr std::size_t kMostInputs = 6;
  const Patterns graph(code);
  for (Call& second : code.calls) {
    const auto tail = as_chain(code, second);
    for (std::size_t link = 0; tail && link < second.inputs.size(); ++link) {
      const Call* const first = graph.private_producer(second, second.inputs[link]);
      if (first == nullptr || &second - first > kFarthest || first->inputs.size() > kMostInputs ||
          code.spec(first->outputs[0]) != code.spec(second.outputs[0])) {
        continue;
      }
      auto chain = as_chain(code, *first);
      if (!chain) continue;
      std::vector<ValueId> inputs = first->inputs;
      fused::Stage stage = tail->stages.front();
      for (std::size_t i = 0; i < second.inputs.size(); ++i) {
        stage.operands[static_cast<int>(i)] =
            i == link ? fused::Stage::kPrevious : std::ssize(inputs);
        if (i != link) inputs.push_back(second.inputs[i]);
      }
      chain->stages.push_back(stage);
      second = {&find_operator("chain"), *chain, inputs, second.outputs, second.context};
      break;
    }
  }
}

}  // namespace gradine::graph
