#include <gradine/ops/slicing.h>

#include "graph/rule.h"
#include "ops/slicing/cuts.h"

namespace gradine {

using graph::apply;

Var slice(const Var& x, const SliceOptions& options) { return apply("slice", {x}, options); }

Var concat(const std::vector<Var>& xs, std::int64_t axis) {
  return graph::apply("concat", xs, ConcatOptions{axis});
}

std::vector<Var> split(const Var& x, const SplitOptions& options) {
  std::vector<Var> parts;
  for (const SliceOptions& part : slicing::slices_of(x.shape(), options)) {
    parts.push_back(slice(x, part));
  }
  return parts;
}

Var pad(const Var& x, const PadOptions& options) { return apply("pad", {x}, options); }

Var gather(const Var& x, const Var& indices, std::int64_t axis) {
  return apply("gather", {x, indices}, GatherOptions{axis});
}

std::vector<graph::Rule> graph::slicing_rules() {
  return {
      {"slice",
       [](Backward& b) { b.emit({0}, "slice_backward", {b.dy()}, b.options<SliceOptions>()); }},
      {"concat",
       [](Backward& b) {
         // Where a part starts follows from the earlier inputs, and so survives a resize.
         std::vector<Var> operands{b.dy()};
         for (std::size_t i = 0; i < b.input_count(); ++i) {
           b.emit({i}, "concat_backward", operands, b.options<ConcatOptions>());
           operands.push_back(b.input(i));
         }
       }},
      {"pad", [](Backward& b) { b.emit({0}, "pad_backward", {b.dy()}, b.options<PadOptions>()); }},
      {"gather",
       [](Backward& b) {
         b.emit({0}, "gather_backward", {b.dy(), b.input(1)}, b.options<GatherOptions>());
       }},
  };
}

}  // namespace gradine
