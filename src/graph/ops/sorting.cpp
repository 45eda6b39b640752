#include <gradine/ops/sorting.h>

#include "graph/apply.h"

namespace gradine {
namespace {

Sorted with_indices(const Var& values) { return {values, graph::Access::sibling(values, 1)}; }

}  // namespace

Var argmax(const Var& x, const ArgmaxOptions& options) {
  return graph::apply("argmax", {x}, options);
}

Var argmin(const Var& x, const ArgmaxOptions& options) {
  return graph::apply("argmin", {x}, options);
}

Var argsort(const Var& x, const SortOptions& options) {
  return graph::apply("argsort", {x}, options);
}

Sorted sort(const Var& x, const SortOptions& options) {
  return with_indices(graph::apply("sort", {x}, options));
}

Sorted topk(const Var& x, const TopkOptions& options) {
  return with_indices(graph::apply("topk", {x}, options));
}

}  // namespace gradine
