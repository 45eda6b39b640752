#include <gradine/ops/reduce.h>

#include "graph/rule.h"

namespace gradine {

Var sum(const Var& x, const ReduceOptions& options) { return graph::apply("sum", {x}, options); }

std::vector<graph::Rule> graph::reduce_rules() {
  return {
      {"sum",
       [](Backward& b) { b.emit({0}, "sum_backward", {b.dy()}, b.options<ReduceOptions>()); }},
      {"sum_to", [](Backward& b) { b.emit({0}, "broadcast", {b.dy()}); }},
  };
}

}  // namespace gradine
