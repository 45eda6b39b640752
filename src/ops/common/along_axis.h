// Dense tensors, seen from one of their axes. `order` lists the axes from the outermost in memory.
#pragma once

#include <gradine/layout.h>

#include "core/parallel.h"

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

/// Calls `body(plane, first, count)` on the CPU's threads, for blocks of neighbouring lines. A
/// plane is an index of the outer axis, and the block is a range of the inner one.
template <class Body>
void for_column_blocks(const Context& context, const AlongAxis& lines, const Body& body) {
  constexpr Index kWidest = 256;
  const Index width = std::clamp<Index>(lines.inner, 1, kWidest);
  const Index blocks = ceil_div(lines.inner, width);
  parallel_ranges(context, lines.outer * blocks, lines.extent * width, [&](Index begin, Index end) {
    for (Index i = begin; i < end; ++i) {
      const Index first = i % blocks * width;
      body(i / blocks, first, std::min(width, lines.inner - first));
    }
  });
}

/// The layout that is [outer, inner], for a tensor that lacks the axis.
inline Layout without_axis(const Dims& order, int axis) {
  Dims others;
  for (const Index other : order) {
    if (other != axis) others.push_back(other > axis ? other - 1 : other);
  }
  return Layout::ordered(others);
}

}  // namespace gradine
