// The losses of detectors. Each chooses which answer stands for which object during the forward
// pass, by an operator of its own.
#pragma once

#include "tasks/models/model.h"

namespace gradine::tasks {

struct DetectionBatch {
  /// [N, answers, classes] and [N, answers, 4].
  Var logits;
  Var boxes;
  /// [N, objects, 4] and [N, objects], as boxes.h has them.
  Var true_boxes;
  Var marks;
};

/// For one answer in each cell of a grid, of which the best few learn an object.
Var grid_loss(const DetectionBatch& batch, const Shape& grid, const ClassWeights& weights);
/// For queries as DETR has them, of which just one learns an object.
Var query_loss(const DetectionBatch& batch, bool has_no_object, const ClassWeights& weights);

}  // namespace gradine::tasks
