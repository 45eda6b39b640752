#include <gradine/ops/nms.h>

#include "graph/apply.h"

namespace gradine {
namespace {

Survivors with_count(const Var& keep) { return {keep, graph::Access::sibling(keep, 1)}; }

}  // namespace

Survivors nms(const Var& boxes, const Var& scores, const NmsOptions& options) {
  return with_count(graph::apply("nms", {boxes, scores}, options));
}

Survivors batched_nms(const Var& boxes, const Var& scores, const Var& classes,
                      const NmsOptions& options) {
  return with_count(graph::apply("batched_nms", {boxes, scores, classes}, options));
}

}  // namespace gradine
