#include <gradine/ops/reduce.h>

#include "graph/backward_operator.h"

namespace gradine {

Var sum(const Var& x, const ReduceOptions& options) { return graph::apply("sum", {x}, options); }
Var mean(const Var& x, const ReduceOptions& options) { return graph::apply("mean", {x}, options); }
Var max(const Var& x, const ReduceOptions& options) { return graph::apply("max", {x}, options); }

std::vector<graph::Rule> graph::reduce_rules() {
  return {
      {"sum", from_dy},
      {"mean", from_dy},
      {"max", from_input},
      {"sum_to", [](Backward& b) { b.emit({0}, "broadcast", {b.dy()}); }},
  };
}

}  // namespace gradine
