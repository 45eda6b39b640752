#include <gradine/ops/slicing.h>

#include "graph/ops/slicing_gradients.h"
#include "ops/slicing/cuts.h"

namespace gradine {

using graph::apply;

Var slice(const Var& x, const SliceOptions& options) { return apply("slice", {x}, options); }

Var concat(const std::vector<Var>& xs, std::int64_t axis) {
  return graph::apply("concat", xs, ConcatOptions{axis});
}

std::vector<Var> split(const Var& x, const SplitOptions& options) {
  const std::vector<SliceOptions> slices = slicing::slices_of(x.shape(), options);
  const auto extent_of = [axis = options.axis](const Spec& spec) {
    return spec.shape()[resolve_axis(axis, spec.rank())];
  };
  const auto require_same_extent = [extent_of, extent = extent_of(x.spec())](const Spec& resized) {
    require(extent_of(resized) == extent,
            "split: the axis was resized from {} to {}, so the parts no longer fit; split it again",
            extent, extent_of(resized));
  };
  std::vector<Var> parts;
  parts.reserve(slices.size());
  for (const SliceOptions& part : slices) {
    graph::node_of(parts.emplace_back(slice(x, part))).check_resize = require_same_extent;
  }
  return parts;
}

Var pad(const Var& x, const PadOptions& options) { return apply("pad", {x}, options); }

Var gather(const Var& x, const Var& indices, std::int64_t axis) {
  return apply("gather", {x, indices}, GatherOptions{axis});
}

std::vector<graph::Rule> graph::slicing_rules() {
  return {
      {.op = "slice", .join = slice_gradients},
      {"concat", concat_gradients},
      {.op = "gather", .join = gather_gradients},
  };
}

}  // namespace gradine
