// Picks rows of a dense tensor by index, and sums them back.
#pragma once

#include "ops/planner.h"

namespace gradine::slicing {

/// A dense tensor as [outer, extent, inner]. What is picked from it is [outer, indices, inner].
struct Rows {
  /// `order` lists the axes from the outermost in memory.
  Rows(const Shape& shape, const Dims& order, int axis);

  Index outer;
  Index extent;
  Index inner;
};

/// Adds the step `picked[:, i, :] = x[:, indices[i], :]`. The indices are i64, and in range.
void add_row_copies(Planner& plan, const Rows& rows, const Buffer& x, const Buffer& indices,
                    const Buffer& picked);

/// Adds the steps of its transpose, in f32 or f64. Sums are made in f64 and in order.
void add_row_sums(Planner& plan, const Rows& rows, const Buffer& picked, const Buffer& indices,
                  const Buffer& sums);

}  // namespace gradine::slicing
