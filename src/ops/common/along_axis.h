// Dense tensors, seen from one of their axes. `order` lists the axes from the outermost in memory.
#pragma once

#include <gradine/layout.h>

#include "core/index.h"

namespace gradine {

/// The tensor as [outer, extent, inner].
struct AlongAxis {
  AlongAxis(const Shape& shape, const Dims& order, int axis) : extent(shape[axis]) {
    const Shape stored = permuted(shape, order);
    const auto place = static_cast<int>(inverse(order)[axis]);
    outer = part_of(stored, 0, place).product();
    inner = part_of(stored, place + 1).product();
  }

  Index outer;
  Index extent;
  Index inner;
};

/// The layout that is [outer, inner], for a tensor that lacks the axis.
inline Layout without_axis(const Dims& order, int axis) {
  Dims others;
  for (const Index other : order) {
    if (other != axis) others.push_back(other > axis ? other - 1 : other);
  }
  return Layout::ordered(others);
}

}  // namespace gradine
