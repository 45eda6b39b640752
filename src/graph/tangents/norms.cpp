// Normalisations, softmax included. The statistics that a backward operator is given count as the
// functions of x that they are, so the rules compute them again.
#include <gradine/ops/elementwise.h>
#include <gradine/ops/layout.h>
#include <gradine/ops/norm.h>
#include <gradine/ops/reduce.h>
#include <gradine/ops/softmax.h>

#include "core/index.h"
#include "graph/tangent.h"

namespace gradine::graph {
namespace {

/// x with a mean of 0 and a variance of 1, and its tangent if x moves.
struct Standardized {
  Var unit;
  Var tangent;
};

Standardized standardized(const Var& x, const Var& v, const Dims& axes, double epsilon) {
  const auto average = [&](const Var& var) { return mean(var, {.axes = axes, .keep_dims = true}); };
  const Var centred = x - average(x);
  const Var deviation = sqrt(average(centred * centred) + epsilon);
  const Var unit = centred / deviation;
  return {unit, v ? (v - average(v) - unit * average(unit * v)) / deviation : Var()};
}

/// Of unit·scale + bias. `aligned` gives a parameter the shape at which it broadcasts.
template <class Align>
Var affine_tangent(const Tangent& t, const Standardized& x, const Align& aligned) {
  const Var scale = aligned(t.operand("scale"));
  return plus(
      plus(scale ? times(x.tangent, scale) : x.tangent, times(x.unit, aligned(t.along("scale")))),
      aligned(t.along("bias")));
}

Var batch_norm_tangent(const Tangent& t) {
  const auto& options = t.options<BatchNormOptions>();
  const Var x = t.operand("x");
  const auto aligned = [&](const Var& values) { return per_channel(values, x); };
  if (options.training) {
    const Dims axes = joined({0}, part_of(identity_order(x.spec().rank()), 2));
    return affine_tangent(t, standardized(x, t.along("x"), axes, options.epsilon), aligned);
  }
  const Var factor = aligned(t.frozen("inverse_deviation"));
  return affine_tangent(t, {(x - aligned(t.frozen("mean"))) * factor, times(t.along("x"), factor)},
                        aligned);
}

Var group_norm_tangent(const Tangent& t) {
  const auto& options = t.options<GroupNormOptions>();
  const Var x = t.operand("x");
  const auto grouped = [&](const Var& var) {
    return var ? apply("reshape", {var}, ReshapeOptions{{options.groups, -1}, 1}) : var;
  };
  const auto whole = [&](const Var& var) {
    return var ? apply("reshape", {var}, {}, {like(x)}) : var;
  };
  const Standardized groups = standardized(grouped(x), grouped(t.along("x")), {2}, options.epsilon);
  return affine_tangent(t, {whole(groups.unit), whole(groups.tangent)},
                        [&](const Var& values) { return per_channel(values, x); });
}

Dims axes_from(Index first, const Var& x) {
  const int rank = x.spec().rank();
  return part_of(identity_order(rank), resolve_axis(first, rank));
}

Var layer_norm_tangent(const Tangent& t) {
  const auto& options = t.options<LayerNormOptions>();
  const Var x = t.operand("x");
  return affine_tangent(t,
                        standardized(x, t.along("x"), axes_from(options.axis, x), options.epsilon),
                        std::identity());
}

/// The tangent of the logarithms of a softmax's `probabilities`.
Var logarithms_tangent(const Tangent& t, const Var& probabilities) {
  const Var v = t.along("x");
  return v - sum(probabilities * v, {.axes = t.options<SoftmaxOptions>().axis, .keep_dims = true});
}

Var softmax_tangent(const Tangent& t) {
  return t.operand("y") * logarithms_tangent(t, t.operand("y"));
}

Var log_softmax_tangent(const Tangent& t) { return logarithms_tangent(t, exp(t.operand("y"))); }

}  // namespace

std::vector<TangentRule> norm_tangents() {
  return {
      {"batch_norm_backward", in_full_precision(batch_norm_tangent)},
      {"group_norm_backward", in_full_precision(group_norm_tangent)},
      {"layer_norm_backward", in_full_precision(layer_norm_tangent)},
      {"softmax_backward", in_full_precision(softmax_tangent)},
      {"log_softmax_backward", in_full_precision(log_softmax_tangent)},
  };
}

}  // namespace gradine::graph
