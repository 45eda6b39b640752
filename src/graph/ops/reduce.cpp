#include <gradine/ops/reduce.h>

#include "graph/apply.h"

namespace gradine {

Var sum(const Var& x, const ReduceOptions& options) { return graph::apply("sum", {x}, options); }
Var mean(const Var& x, const ReduceOptions& options) { return graph::apply("mean", {x}, options); }
Var max(const Var& x, const ReduceOptions& options) { return graph::apply("max", {x}, options); }
Var min(const Var& x, const ReduceOptions& options) { return graph::apply("min", {x}, options); }
Var any(const Var& x, const ReduceOptions& options) { return graph::apply("any", {x}, options); }
Var all(const Var& x, const ReduceOptions& options) { return graph::apply("all", {x}, options); }
Var cumsum(const Var& x, const CumsumOptions& options) {
  return graph::apply("cumsum", {x}, options);
}

}  // namespace gradine
