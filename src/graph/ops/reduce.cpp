#include <gradine/ops/reduce.h>

#include "graph/apply.h"

namespace gradine {

Var sum(const Var& x, const ReduceOptions& options) { return graph::apply("sum", {x}, options); }
Var mean(const Var& x, const ReduceOptions& options) { return graph::apply("mean", {x}, options); }
Var max(const Var& x, const ReduceOptions& options) { return graph::apply("max", {x}, options); }

}  // namespace gradine
