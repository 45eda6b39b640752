#include <gradine/ops/layout.h>

#include "core/index.h"
#include "graph/rule.h"

namespace gradine {

using graph::apply;

Var to_layout(const Var& x, const Layout& layout) {
  return apply("reorder", {x}, {}, {make(layout)});
}

Var cast(const Var& x, DType dtype) { return apply("reorder", {x}, {}, {make({}, dtype)}); }

Var permute(const Var& x, const Dims& order) {
  return apply("permute", {x}, PermuteOptions{order});
}

Var reshape(const Var& x, const Shape& shape) {
  // With no options, the operator takes the shape of its output.
  if (shape.empty()) return apply("reshape", {x}, {}, {Output(shape)});
  return apply("reshape", {x}, ReshapeOptions{.shape = shape});
}

Var flatten(const Var& x, int axis) {
  return apply("reshape", {x},
               ReshapeOptions{.shape = {-1}, .keep = resolve_axis(axis, x.spec().rank())});
}

Var broadcast(const Var& x, const Shape& shape) {
  return apply("broadcast", {x}, {}, {Output(shape)});
}

std::vector<graph::Rule> graph::layout_rules() {
  return {
      {"permute",
       [](Backward& b) {
         const Dims order = resolve_axes(b.options<PermuteOptions>().order, b.y().spec().rank());
         b.emit({0}, "permute", {b.dy()}, PermuteOptions{inverse(order)});
       }},
  };
}

}  // namespace gradine
