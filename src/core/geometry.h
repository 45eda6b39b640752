// Where a spec's elements lie in memory.
#pragma once

#include <gradine/tensor.h>

#include "core/index.h"

namespace gradine {

/// How one logical axis is addressed. An axis that is not blocked has blocks of 1.
struct AxisMap {
  Index stride = 0;  ///< From block to block.
  Index block = 1;
  Index lane_stride = 0;  ///< Within a block.

  Index offset(Index index) const {
    return block == 1 ? index * stride : index / block * stride + index % block * lane_stride;
  }
};

AxisMap axis_map(const Spec& spec, int axis);

inline bool is_blocked(const Spec& spec) { return !spec.layout().blocks().empty(); }

/// The logical axes from the outermost in memory to the innermost.
Dims memory_order(const Spec& spec);

/// The shape with blocked axes rounded up to whole blocks.
Shape padded_shape(const Spec& spec);

/// The offset of the lowest element: 0, unless a stride is negative.
Index lowest_offset(const Spec& spec);

/// The same memory, with logical axis `i` being the old axis `order[i]`.
Spec permuted(const Spec& spec, const Dims& order);

/// The same memory, with the last two axes exchanged.
Spec transposed(const Spec& matrices);

/// True if two indices might share an element, as with a stride of 0.
bool overlaps_itself(const Spec& spec);

/// True if the tensors might share a byte. Slices that interleave in one buffer do not.
bool overlap(const Tensor& a, const Tensor& b);

}  // namespace gradine
