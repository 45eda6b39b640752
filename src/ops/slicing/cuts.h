// The options of slice, split and pad, checked and resolved against a shape.
#pragma once

#include <gradine/ops/slicing.h>

#include "core/index.h"

namespace gradine::slicing {

/// Element `i` of a cut is element `first + i * step` of the tensor that it is cut from.
struct Cut {
  static Cut whole(const Shape& shape) {
    return {shape, Dims::filled(shape.size(), 0), Dims::filled(shape.size(), 1)};
  }

  Shape shape;
  Dims first;
  Dims step;
};

Cut cut_of(const Shape& x, const SliceOptions& options);

/// The slices that make up a split.
std::vector<SliceOptions> slices_of(const Shape& x, const SplitOptions& options);

struct Margins {
  Margins(const Shape& x, const PadOptions& options);

  /// For every axis.
  Dims before;
  Shape padded;
};

/// Checks `indices[position]`, where `indices` has this shape, and counts it from the start.
Index checked_index(Index index, Index extent, Index position, const Shape& indices);

}  // namespace gradine::slicing
