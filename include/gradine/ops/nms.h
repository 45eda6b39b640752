// Non-maximum suppression, as torchvision defines it.
//
// `boxes` is [R, 4], with rows (x1, y1, x2, y2), and `scores` is [R]. Boxes are visited from the
// highest score down: NaN first, and ties by the lower index. A box is kept unless its
// intersection over union with one that was kept before is above the threshold. A coordinate that
// is not finite is an `InvalidArgument` that names its row.
#pragma once

#include <gradine/output.h>
#include <gradine/var.h>

namespace gradine {

struct GRADINE_API NmsOptions {
  /// Any number but NaN.
  double iou_threshold = 0.5;
};

/// What plans and expressions give, since their shapes cannot depend on the data.
struct Survivors {
  /// [R], i64: the indices of the boxes that are kept, in the order of their visits, then -1.
  Var keep;
  /// A scalar, i64: how many are kept.
  Var count;
};

namespace ops {

/// The i64 indices of the boxes that are kept, in the order of their visits.
GRADINE_API Tensor nms(const Tensor& boxes, const Tensor& scores, const NmsOptions& options = {},
                       const Context& context = {});

/// The same, where a box suppresses only those of its own class. `classes` is [R], of any integers.
GRADINE_API Tensor batched_nms(const Tensor& boxes, const Tensor& scores, const Tensor& classes,
                               const NmsOptions& options = {}, const Context& context = {});

}  // namespace ops

/// As the kernels of these names, with room for every box. No gradient flows through them.
GRADINE_API Survivors nms(const Var& boxes, const Var& scores, const NmsOptions& options = {});
GRADINE_API Survivors batched_nms(const Var& boxes, const Var& scores, const Var& classes,
                                  const NmsOptions& options = {});

}  // namespace gradine
