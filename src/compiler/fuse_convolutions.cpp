#include "compiler/fused/fused.h"
#include "compiler/passes.h"
#include "compiler/patterns.h"
#include "ops/norm/ports.h"
#include "runtime/choice.h"

namespace gradine::graph {

void fuse_convolutions(Ir& ir) {
  using namespace norm::forward;
  const Patterns graph(ir);
  const auto algorithm = [&](const Call& call) {
    return choose(resolve(ir.problem(call), call.run_context().precision), {}).implementation->name;
  };
  for (Call& next : ir.calls) {
    const bool measures = plays(&next, FusionRole::statistics) &&
                          std::any_cast<BatchNormOptions>(next.options).training;
    const bool activates = next.op->traits.elementwise && fused::is_activation(formula_of(next));
    Call* const conv =
        activates ? graph.private_producer(next, next.inputs[0]) : graph.producer(next.inputs[0]);
    if (!(measures || activates) || !plays(conv, FusionRole::convolution) ||
        conv->context != next.context)
      continue;
    if (ir.spec(conv->outputs[0]).device() != Device::cpu) continue;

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
    const auto is_computed = [&](ValueId id) { return ir.is_in_arena(id); };
    if (std::any_of(fusion.inputs.begin() + kRunningMean, fusion.inputs.end(), is_computed) ||
        algorithm(fusion) != algorithm(*conv))
      continue;
    *conv = std::move(fusion);
    std::ranges::fill(next.outputs, kNoValue);
  }
}

}  // namespace gradine::graph
