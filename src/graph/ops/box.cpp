#include <gradine/ops/box.h>

#include "graph/apply.h"

namespace gradine {

Var box_iou(const Var& a, const Var& b) { return graph::apply("box_iou", {a, b}); }

Var generalized_box_iou(const Var& a, const Var& b) {
  return graph::apply("generalized_box_iou", {a, b});
}

Var generalized_box_iou_loss(const Var& a, const Var& b, const BoxLossOptions& options) {
  return graph::apply("generalized_box_iou_loss", {a, b}, options);
}

}  // namespace gradine
