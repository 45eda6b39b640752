#include "ops/indexing/addressing.h"

namespace gradine::indexing {

Addressing::Addressing(const Signature& call, const Shape& x) {
  const Shape& indices = call.inputs[1].shape();
  if (const auto* const elements = std::any_cast<ScatterElementsOptions>(&call.any_options)) {
    by_element(x, indices, elements->axis);
    reduction = elements->reduction;
  } else if (const auto* const nd = std::any_cast<ScatterNdOptions>(&call.any_options)) {
    by_tuple(x, indices, nd->batch_dims);
    reduction = nd->reduction;
  } else if (const auto* const gather = std::any_cast<GatherOptions>(&call.any_options)) {
    by_element(x, indices, gather->axis);
  } else {
    by_tuple(x, indices, call.options<GatherNdOptions>().batch_dims);
  }
  picked = joined(tuples, part_of(x, row_axis));
  for (int axis = first_axis; axis < first_axis + length; ++axis) {
    require(x[axis] > 0 || indices.product() == 0,
            "indices has shape {}, but axis {} of {} is empty", indices, axis, x);
  }
}

void Addressing::by_element(const Shape& x, const Shape& indices, Index axis) {
  first_axis = resolve_axis(axis, x.size());
  bool fits = indices.size() == x.size();
  for (int i = 0; fits && i < x.size(); ++i) fits = i == first_axis || indices[i] <= x[i];
  require(fits,
          "indices has shape {}, expected the rank of x, {}, and no greater extents but on axis {}",
          indices, x, first_axis);
  tuples = indices;
  row_axis = shared_axes = x.size();
}

void Addressing::by_tuple(const Shape& x, const Shape& indices, Index batch_dims) {
  require(
      batch_dims >= 0 && batch_dims < std::min(x.size(), indices.size()),
      "batch_dims is {}, expected 0 or more, and fewer than the axes of x, {}, and of indices, {}",
      batch_dims, x, indices);
  first_axis = shared_axes = static_cast<int>(batch_dims);
  require(part_of(x, 0, first_axis) == part_of(indices, 0, first_axis),
          "indices has shape {}, expected it to start with the batch axes of x, {}", indices,
          part_of(x, 0, first_axis));
  require(indices.back() >= 1 && indices.back() <= x.size() - first_axis,
          "indices has shape {}, expected tuples of 1 to {} on its last axis, for x of {}", indices,
          x.size() - first_axis, x);
  length = static_cast<int>(indices.back());
  row_axis = first_axis + length;
  tuples = part_of(indices, 0, indices.size() - 1);
}

}  // namespace gradine::indexing
