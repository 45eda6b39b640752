// The lines along the middle axis of a dense [outer, extent, inner], cut into chunks, for every
// back end. A result for each chunk makes a dense [outer, chunks, inner], which the next pass can
// cut.
#pragma once

#include "gpu/kernels/kernel.h"

namespace gradine {

struct Chunk {
  /// Of its first element: the index on the axis, and the offset in the tensor.
  Index first;
  Index offset;
  Index size;
  /// From one of its elements to the next.
  Index stride;

  constexpr Index at(Index i) const { return offset + i * stride; }
};

struct Chunks {
  constexpr Index count() const { return outer * per_line.value() * inner.value(); }
  constexpr bool are_whole_lines() const { return per_line.value() == 1; }

  /// With `reverse`, the chunks and their elements count from the end of the axis.
  constexpr Chunk at(Index item, bool reverse = false) const {
    const Index column = inner.peel(item);
    const Index done = per_line.peel(item) * length;
    const Index first = reverse ? extent - 1 - done : done;
    return {first, (item * extent + first) * inner.value() + column,
            std::min(length, extent - done), reverse ? -inner.value() : inner.value()};
  }

  Index outer;
  Index extent;
  Index length;
  gpu::Divisor per_line;
  gpu::Divisor inner;
};

}  // namespace gradine
