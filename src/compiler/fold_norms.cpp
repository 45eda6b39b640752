#include <gradine/ops/elementwise.h>
#include <gradine/ops/layout.h>
#include <gradine/ops/norm.h>

#include "compiler/passes.h"
#include "compiler/patterns.h"
#include "ops/norm/ports.h"

namespace gradine::graph {
namespace {

/// True if all but the data come from outside, so that what is made of them alone can be kept.
bool has_only_sources(const Ir& ir, const Call& call) {
  return std::all_of(call.inputs.begin() + 1, call.inputs.end(),
                     [&](ValueId id) { return id == kNoValue || ir.values[id].source; });
}

/// The new weights are expressions, so they are computed again only when a leaf has changed.
std::pair<Var, Var> fold(const Ir& ir, const Call& filter, const Call& norm, double epsilon) {
  using namespace norm::forward;
  const auto source = [&](ValueId id) { return id == kNoValue ? Var() : ir.values[id].source; };
  Context exact = filter.run_context();
  exact.precision = Precision::normal;
  const Scope scope(exact);

  const Var w = source(filter.inputs[1]);
  const DType sums = w.dtype() == DType::f64 ? DType::f64 : DType::f32;
  const auto wide = [&](ValueId id) { return cast(source(id), sums); };
  Var factor = 1 / sqrt(wide(norm.inputs[kRunningVariance]) + epsilon);
  if (norm.inputs[kScale] != kNoValue) factor = factor * wide(norm.inputs[kScale]);
  Var bias = -wide(norm.inputs[kRunningMean]);
  if (filter.inputs[2] != kNoValue) bias = bias + wide(filter.inputs[2]);
  bias = bias * factor;
  if (norm.inputs[kBias] != kNoValue) bias = bias + wide(norm.inputs[kBias]);
  return {w * reshape(factor, joined({-1}, Dims::filled(w.spec().rank() - 1, 1))), bias};
}

/// All that `fold` builds into its expressions. They follow any other change to their operands.
std::string fold_key(const Ir& ir, const Call& filter, const Call& norm, double epsilon) {
  const auto address = [](const void* object) { return reinterpret_cast<std::uintptr_t>(object); };
  std::string key = text("{} {}", epsilon, address(filter.context.get()));
  for (const Call* call : {&filter, &norm}) {
    for (const ValueId id : std::span(call->inputs).subspan(1)) {
      key += ',';
      if (id == kNoValue) continue;
      const Var& source = ir.values[id].source;
      key += text("{} {} {} {}", address(&node_of(source)), Access::output(source),
                  ir.spec(id).dtype(), ir.spec(id).rank());
    }
  }
  return key;
}

}  // namespace

void fold_norms(Ir& ir, FoldedWeights& folded) {
  const Uses uses(ir);
  for (Call& norm : ir.calls) {
    const auto* const options = std::any_cast<BatchNormOptions>(&norm.options);
    const bool gives_only_y =
        std::ranges::count(norm.outputs, kNoValue) + 1 == std::ssize(norm.outputs);
    if (!plays(&norm, FusionRole::norm) || options->training || !gives_only_y) continue;
    const ValueId x = norm.inputs[0];
    if (!ir.is_in_arena(x) || ir.owner(x) != x || uses.readers(x).size() > 1) continue;
    Call& filter = ir.calls[uses.producer(x)];
    if (!plays(&filter, FusionRole::convolution) || !has_only_sources(ir, filter) ||
        !has_only_sources(ir, norm) || ir.spec(filter.inputs[1]).rank() != ir.spec(x).rank()) {
      continue;
    }
    auto& [weights, bias] = folded[fold_key(ir, filter, norm, options->epsilon)];
    if (!weights) std::tie(weights, bias) = fold(ir, filter, norm, options->epsilon);
    filter.inputs[1] = ir.add_value(weights.spec(), weights);
    filter.inputs[2] = ir.add_value(bias.spec(), bias);
    filter.outputs[0] = std::exchange(norm.outputs[0], kNoValue);
  }
}

}  // namespace gradine::graph
