// Operators that pick or place elements. Their tangents pick or place those of the direction alike.
#include <gradine/ops/elementwise.h>
#include <gradine/ops/indexing.h>
#include <gradine/ops/layout.h>
#include <gradine/ops/logic.h>
#include <gradine/ops/reduce.h>
#include <gradine/ops/sorting.h>

#include "graph/tangent.h"
#include "ops/pool/pooling.h"

namespace gradine::graph {
namespace {

Var pad_tangent(const Tangent& t) {
  PadOptions options = t.options<PadOptions>();
  options.value = 0;
  return pad(t.along("x"), options);
}

/// The direction at the place of its part. No operand tells how long the later parts are, so too
/// many zeros follow it, and the backward operator cuts them to length.
Var concat_tangent(const Tangent& t) {
  std::vector<Var> parts;
  for (const Var& earlier : std::span(t.node().operands).subspan(1)) {
    if (earlier) parts.push_back(filled_like(earlier, 0));
  }
  parts.push_back(t.along("x"));
  parts.push_back(filled_like(t.dy(), 0));
  return t.backward({concat(parts, t.options<ConcatOptions>().axis)}, t.dy());
}

/// Of `max` and `min`: tied elements have equal shares.
Var extremum_tangent(const Tangent& t) {
  const Var shares = t.backward({t.frozen("x"), filled_like(t.dy(), 1)}, t.operand("x"));
  return sum(shares * t.along("x"), t.options<ReduceOptions>());
}

template <class Options>
Var sorted_tangent(const Tangent& t) {
  return gather_elements(t.along("x"), t.operand("indices"), t.options<Options>().axis);
}

Var at_positions(const Tangent& t, const Var& positions) {
  const Var picked = gather_elements(flatten(t.along("x"), 2), flatten(positions, 2), 2);
  return apply("reshape", {picked}, {}, {like(t.dy())});
}

Var saved_max_pool_tangent(const Tangent& t) { return at_positions(t, t.operand("positions")); }

/// The inputs of each window, as [outputs, taps]. A tap that a window lacks is one past the end.
Var window_taps(const pool::Axis& axis) {
  const Index taps = axis.most_inputs();
  const Tensor table = Tensor::empty(Spec({axis.out, taps}, DType::i64));
  Index* next = table.mutable_data<Index>();
  for (Index output = 0; output < axis.out; ++output) {
    const auto inputs = axis.inputs_of(output);
    for (Index tap = 0; tap < taps; ++tap) {
      *next++ = tap < inputs.count ? inputs.first + tap * axis.dilation : axis.in;
    }
  }
  return constant(table);
}

/// Where all ties count, an output moves by the sum over the maxima of its window. So each spatial
/// axis is unfolded into two, of outputs and of taps.
Var tied_max_pool_tangent(const Tangent& t) {
  Var x = t.frozen("x");
  Var v = t.along("x");
  const Shape sides = part_of(x.shape(), 2);
  Signature call;
  call.any_options = t.node().options;
  const pool::Pooling pooling(call, x.shape());
  node_of(x).check_resize = [sides](const Spec& resized) {
    require(part_of(resized.shape(), 2) == sides,
            "max_pool: the second gradient with ties=all is for the extents {}, not {}; take it "
            "again",
            sides, part_of(resized.shape(), 2));
  };
  Dims tap_axes;
  for (int i = 0; i < sides.size(); ++i) {
    const Var taps = window_taps(pooling.axes[kSpatialAxes - sides.size() + i]);
    const Index axis = 2 + 2 * i;
    const auto unfolded = [&](const Var& var, double beyond) {
      return gather(pad(var, {.axes = axis, .before = 0, .after = 1, .value = beyond}), taps, axis);
    };
    x = unfolded(x, -std::numeric_limits<double>::infinity());
    v = unfolded(v, 0);
    tap_axes.push_back(axis + 1);
  }
  const Var is_tied =
      logical_or(equal(x, max(x, {.axes = tap_axes, .keep_dims = true})), is_nan(x));
  return sum(where(is_tied, v, 0), {.axes = tap_axes});
}

Var max_pool_tangent(const Tangent& t) {
  if (t.options<MaxPoolOptions>().ties == Ties::all) return tied_max_pool_tangent(t);
  return at_positions(t, demand(t.forward({t.frozen("x")}), 1));
}

/// A scatter's operator with another reduction.
using Scatter = std::function<Var(const Var& x, const Var& updates, ScatterReduction)>;

/// The tangent of the product of the updates that land on each element. It follows from logarithms
/// for the factors that are not 0. It is exact up to second gradients, and then for products of up
/// to two zeros.
Var factors_tangent(const Var& x, const Var& updates, const Var& v, const Scatter& scatter) {
  const auto total = [&](const Var& terms) {
    return scatter(filled_like(x, 0), terms, ScatterReduction::add);
  };
  const Var is_zero = equal(updates, 0);
  const auto over_zeros = [&](const Var& terms) { return total(where(is_zero, terms, 0)); };
  const Var nonzero = where(is_zero, 1, updates);
  const Var growth = total(where(is_zero, 0, v / nonzero));
  const Var count = over_zeros(filled_like(updates, 1));
  const Var one_zero = over_zeros(updates) * growth + over_zeros(v);
  const Var two_zeros = over_zeros(updates) * over_zeros(v) - over_zeros(updates * v);
  // Beyond those it is 0 with a slope of 0. Like this power at 0, it then has no finite curvature,
  // so that a third gradient is never wrong in silence.
  const Var more_zeros = pow(where(greater(count, 2), over_zeros(updates), 1), 1.5);
  return scatter(filled_like(x, 1), nonzero, ScatterReduction::mul) *
         where(equal(count, 0), growth,
               where(equal(count, 1), one_zero, where(equal(count, 2), two_zeros, more_zeros)));
}

Var scattered_product_tangent(const Tangent& t, const Scatter& scatter) {
  const Var x = t.operand("x");
  const Var updates = t.operand("updates");
  return plus(
      t.along("x") ? scatter(t.along("x"), updates, ScatterReduction::mul) : Var(),
      t.along("updates") ? x * factors_tangent(x, updates, t.along("updates"), scatter) : Var());
}

template <class Options>
Var scatter_tangent(const Tangent& t) {
  const Var indices = t.operand("indices");
  const Scatter scatter = [&](const Var& x, const Var& updates, ScatterReduction reduction) {
    Options options = t.options<Options>();
    options.reduction = reduction;
    return apply(t.node().op->backward_of, {x, indices, updates}, options);
  };
  if (t.options<Options>().reduction == ScatterReduction::mul) {
    return scattered_product_tangent(t, scatter);
  }
  // Each element has a constant share in the result that it lands on.
  const auto term = [&](std::string_view name, std::size_t output) {
    if (!t.along(name)) return filled_like(t.operand(name), 0);
    return t.along(name) *
           t.backward({t.frozen("x"), indices, t.frozen("updates"), filled_like(t.dy(), 1)},
                      t.operand(name), output);
  };
  return scatter(term("x", 0), term("updates", 1), ScatterReduction::add);
}

}  // namespace

std::vector<TangentRule> selection_tangents() {
  return {
      {"concat_backward", concat_tangent},
      {"pad_backward", pad_tangent},
      {"max_backward", in_full_precision(extremum_tangent)},
      {"min_backward", in_full_precision(extremum_tangent)},
      {"sort_backward", sorted_tangent<SortOptions>},
      {"topk_backward", sorted_tangent<TopkOptions>},
      {"max_pool_backward", in_full_precision(max_pool_tangent)},
      {"max_pool_backward_saved", saved_max_pool_tangent},
      {"scatter_elements_backward", in_full_precision(scatter_tangent<ScatterElementsOptions>)},
      {"scatter_nd_backward", in_full_precision(scatter_tangent<ScatterNdOptions>)},
  };
}

}  // namespace gradine::graph
