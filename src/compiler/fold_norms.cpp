#include <gradine/ops/elementwise.h>
#include <gradine/ops/layout.h>
#include <gradine/ops/norm.h>

#include "compiler/passes.h"
#include "compiler/patterns.h"
#include "ops/norm/ports.h"

namespace gradine::graph {
namespace {

/// True if all but the data come from outside, so that what is made of them alone can be kept.
bool has_only_sources(const Code& code, const Call& call) {
  return std::all_of(call.inputs.begin() + 1, call.inputs.end(),
                     [&](ValueId id) { return id == kNoValue || code.values[id].source; });
}

/// The new weights are expressions, so they are computed again only when a leaf has changed.
void fold(Code& code, Call& filter, const Call& norm, double epsilon) {
  using namespace norm::forward;
  const auto source = [&](ValueId id) { return id == kNoValue ? Var() : code.values[id].source; };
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
  const Var weights = w * reshape(factor, joined({-1}, Dims::filled(w.spec().rank() - 1, 1)));

  filter.inputs[1] = code.add_value(weights.spec(), weights);
  filter.inputs[2] = code.add_value(bias.spec(), bias);
  filter.outputs[0] = norm.outputs[kY];
}

}  // namespace

void fold_norms(Code& code) {
  const Uses uses(code);
  for (Call& norm : code.calls) {
    const auto* const options = std::any_cast<BatchNormOptions>(&norm.options);
    const bool gives_only_y =
        std::ranges::count(norm.outputs, kNoValue) + 1 == std::ssize(norm.outputs);
    if (!plays(&norm, FusionRole::norm) || options->training || !gives_only_y) continue;
    const ValueId x = norm.inputs[0];
    if (!code.is_in_arena(x) || code.owner(x) != x || uses.readers(x).size() > 1) continue;
    Call& filter = code.calls[uses.producer(x)];
    if (!plays(&filter, FusionRole::convolution) || !has_only_sources(code, filter) ||
        !has_only_sources(code, norm) ||
        code.spec(filter.inputs[1]).rank() != code.spec(x).rank()) {
      continue;
    }
    fold(code, filter, norm, options->epsilon);
    norm.outputs[0] = kNoValue;
  }
}

}  // namespace gradine::graph
