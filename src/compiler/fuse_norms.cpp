#include <gradine/ops/norm.h>

#include "compiler/fused/fused.h"
#include "compiler/passes.h"
#include "compiler/patterns.h"
#include "core/devices.h"
#include "ops/norm/ports.h"

namespace gradine::graph {
namespace {

/// The fused kernels of norms run along channels on the CPU. A GPU's also take channels first.
bool suits_fused_norms(const Spec& x) {
  const auto is_in = [&](const Layout& layout) {
    return x == Spec(x.shape(), x.dtype(), layout, x.device());
  };
  return is_in(Layout::channels_last(x.rank())) || (is_gpu(x.device()) && is_in(Layout()));
}

}  // namespace

void fuse_norm_gradients(Ir& ir) {
  using namespace norm::backward;
  const Patterns graph(ir);
  for (Call& call : ir.calls) {
    if (!plays(&call, FusionRole::norm_gradient) || !suits_fused_norms(ir.spec(call.inputs[kX])))
      continue;
    const Call* const gate = graph.private_producer(call, call.inputs[kDy]);
    if (gate == nullptr || !gate->op->traits.elementwise || gate->op->backward_of.empty()) continue;
    const Formula activation = with_operator(formula_of(*gate), gate->op->backward_of);
    const Call* forward = graph.producer(gate->inputs[0]);
    if (plays(forward, FusionRole::rectifier) && formula_of(*forward).name == activation.name)
      forward = graph.producer(forward->inputs[0]);
    if (!fused::is_activation(activation) || !plays(forward, FusionRole::norm) ||
        forward->outputs[norm::forward::kMean] != call.inputs[kMean] ||
        forward->inputs[norm::forward::kX] != call.inputs[kX] ||
        forward->inputs[norm::forward::kScale] != call.inputs[kScale]) {
      continue;
    }
    call.op = &find_operator("normalize_backward");
    call.options =
        fused::NormalizeOptions{activation, std::any_cast<BatchNormOptions>(call.options).training};
    call.inputs[kDy] = gate->inputs[1];
    call.inputs.push_back(forward->inputs[norm::forward::kBias]);
  }
}

void fuse_norms(Ir& ir) {
  using namespace norm::forward;
  const Patterns graph(ir);
  // Backwards, so that an activation takes the sum before it.
  std::vector<bool> is_taken(ir.calls.size());
  for (Index position = std::ssize(ir.calls) - 1; position >= 0; --position) {
    Call& last = ir.calls[position];
    if (is_taken[position] || !last.op->traits.elementwise) continue;
    const Spec y = ir.spec(last.outputs[0]);
    const bool activates = fused::is_activation(formula_of(last));
    Call* norm = activates ? graph.private_producer(last, last.inputs[0]) : &last;
    const Call* const sum = plays(norm, FusionRole::sum) ? norm : nullptr;
    ValueId addend = kNoValue;
    for (int i = 0; sum != nullptr && i < 2 && !plays(norm, FusionRole::norm); ++i) {
      norm = graph.private_producer(*sum, sum->inputs[i]);
      addend = sum->inputs[1 - i];
    }
    if (!plays(norm, FusionRole::norm) || ir.spec(norm->outputs[kY]) != y ||
        !suits_fused_norms(y) || (sum != nullptr && ir.spec(addend) != y)) {
      continue;
    }

    if (sum != nullptr) is_taken[sum - ir.calls.data()] = true;
    const DType sums = resolve(ir.problem(*norm), norm->run_context().precision).compute_type();
    for (const std::size_t output : {kMean, kInverseDeviation}) {
      if (norm->outputs[output] == kNoValue)
        norm->outputs[output] = ir.add_value(Spec({y.shape()[1]}, sums, {}, y.device()));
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

}  // namespace gradine::graph
