// NumPy's rule: shapes align at their last axes, and an extent of 1 stretches.
#pragma once

#include "runtime/planner.h"

namespace gradine {

/// The shape that both stretch to, if there is one.
std::optional<Shape> common_shape(const Shape& a, const Shape& b);

inline bool broadcasts_to(const Shape& from, const Shape& to) {
  return common_shape(from, to) == to;
}

/// The axes of `to` along which `from` is repeated when it is broadcast to `to`.
inline Dims stretched_axes(const Shape& from, const Shape& to) {
  const Shape aligned = joined(Dims::filled(to.size() - from.size(), 1), from);
  Dims axes;
  for (int axis = 0; axis < to.size(); ++axis) {
    if (aligned[axis] != to[axis]) axes.push_back(axis);
  }
  return axes;
}

/// `buffer` seen at `shape`, with strides of 0 on the axes that stretch.
Buffer broadcast(Planner& plan, const Buffer& buffer, const Shape& shape);

/// `buffer` seen at a shape that differs from its own only in extents of 1.
Buffer with_unit_axes(Planner& plan, const Buffer& buffer, const Shape& shape);

}  // namespace gradine
