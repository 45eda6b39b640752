// Picks rows of a dense tensor by index, and sums them back.
#pragma once

#include "ops/common/along_axis.h"
#include "ops/slicing/stretch.h"
#include "runtime/planner.h"

namespace gradine::slicing {

/// What is picked from [outer, extent, inner] is [outer, indices, inner].
using Rows = AlongAxis;

/// These add a device's steps. Indices are dense i64.
struct RowSteps {
  /// Checks scratch that holds the indices, and counts them from the start.
  void (*check_indices)(Planner&, const Buffer& indices, Index extent);
  /// Sets the source of each index on a padded axis.
  void (*list_sources)(Planner&, const Stretches&, const Buffer& sources);
  /// `picked[:, i, :] = x[:, indices[i], :]`, for indices that are in range.
  void (*copy_rows)(Planner&, const Rows&, const Buffer& x, const Buffer& indices,
                    const Buffer& picked);
  /// Its transpose, in f32 or f64. Sums are made in f64 and in a fixed order.
  void (*sum_rows)(Planner&, const Rows&, const Buffer& picked, const Buffer& indices,
                   const Buffer& sums);
};

extern const RowSteps kCpuRowSteps;

}  // namespace gradine::slicing
