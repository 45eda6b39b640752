#include "compiler/fused/fused.h"
#include "compiler/passes.h"
#include "compiler/patterns.h"

namespace gradine::graph {
namespace {

/// A call as a chain of its inputs, if it can be one without changing its arithmetic.
std::optional<fused::ChainOptions> as_chain(const Ir& ir, const Call& call) {
  if (const auto* const chain = std::any_cast<fused::ChainOptions>(&call.options)) return *chain;
  const Spec& y = ir.spec(call.outputs[0]);
  const auto fits = [&](ValueId id) {
    const Spec& x = ir.spec(id);
    const bool widens_alike = x.dtype() == DType::f32 && size_of(y.dtype()) == 2;
    return x.device() == y.device() && is_floating(x.dtype()) &&
           (x.rank() == 0 || x.dtype() == y.dtype() || widens_alike);
  };
  if (!call.op->traits.elementwise || y.rank() == 0 || !is_floating(y.dtype()) ||
      !std::ranges::all_of(call.inputs, fits))
    return {};
  return fused::ChainOptions{
      {{formula_of(call), identity_order(static_cast<int>(call.inputs.size()))}}};
}

}  // namespace

void fuse_chains(Ir& ir) {
  // The first call's inputs must live until the second runs.
  constexpr Index kFarthest = 4;
  constexpr std::size_t kMostInputs = 6;
  // Each link copies the chain before it. At this length, the pass over memory that one more link
  // would save is a small part of the time.
  constexpr std::size_t kMostStages = 16;
  const Patterns graph(ir);
  for (Call& second : ir.calls) {
    const auto tail = as_chain(ir, second);
    for (std::size_t link = 0; tail && link < second.inputs.size(); ++link) {
      const Call* const first = graph.private_producer(second, second.inputs[link]);
      if (first == nullptr || &second - first > kFarthest || first->inputs.size() > kMostInputs ||
          ir.spec(first->outputs[0]) != ir.spec(second.outputs[0])) {
        continue;
      }
      auto chain = as_chain(ir, *first);
      if (!chain || chain->stages.size() >= kMostStages) continue;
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
