#include <gradine/ops/indexing.h>

#include "graph/apply.h"

namespace gradine {

Var gather_elements(const Var& x, const Var& indices, std::int64_t axis) {
  return graph::apply("gather_elements", {x, indices}, GatherOptions{axis});
}

Var scatter_elements(const Var& x, const Var& indices, const Var& updates,
                     const ScatterElementsOptions& options) {
  return graph::apply("scatter_elements", {x, indices, updates}, options);
}

Var gather_nd(const Var& x, const Var& indices, const GatherNdOptions& options) {
  return graph::apply("gather_nd", {x, indices}, options);
}

Var scatter_nd(const Var& x, const Var& indices, const Var& updates,
               const ScatterNdOptions& options) {
  return graph::apply("scatter_nd", {x, indices, updates}, options);
}

}  // namespace gradine
