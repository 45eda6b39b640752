// A vendor's library takes weights in one type and layout. Left to itself, each pass of each layer
// would launch a kernel to convert them. The copies that this pass puts first serve all passes, and
// share a launch.
#include "compiler/passes.h"
#include "runtime/choice.h"

namespace gradine::graph {

Index hoist_weights(Ir& ir) {
  std::vector<Call> copies;
  for (Call& call : ir.calls) {
    if (call.inputs.size() < 2 || call.inputs[1] == kNoValue) continue;
    ValueId& weights = call.inputs[1];
    const Spec given = ir.spec(weights);
    if (!is_gpu(given.device()) || ir.is_in_arena(weights)) continue;
    if (!copies.empty() && call.context != copies[0].context) continue;
    const Signature signature = resolve(ir.problem(call), call.run_context().precision);
    const Implementation* const implementation = choose(signature, {}).implementation;
    if (implementation == nullptr || implementation->weights == nullptr) continue;
    const Spec wanted = implementation->weights(signature);
    if (wanted == given) continue;

    const auto copy = std::ranges::find_if(copies, [&](const Call& each) {
      return each.inputs[0] == weights && ir.spec(each.outputs[0]) == wanted;
    });
    if (copy != copies.end()) {
      weights = copy->outputs[0];
      continue;
    }
    copies.push_back(
        {&find_operator("reorder"), {}, {weights}, {ir.add_value(wanted)}, call.context});
    weights = copies.back().outputs[0];
  }
  ir.calls.insert(ir.calls.begin(), copies.begin(), copies.end());
  return std::ssize(copies);
}

}  // namespace gradine::graph
