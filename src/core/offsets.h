// Plain walks over a tensor's memory, for the reference and the checker.
#pragma once

#include "core/geometry.h"

namespace gradine {

/// Calls `visit(offset)` for each index of `spec` from `begin` to `end`, in row-major order. The
/// box may reach into the lanes that pad a block.
template <class Visit>
void for_each_offset(const Spec& spec, const Dims& begin, const Dims& end, const Visit& visit) {
  if (spec.count() == 0) return;
  std::array<AxisMap, kMaxRank> maps;
  for (int axis = 0; axis < spec.rank(); ++axis) maps[axis] = axis_map(spec, axis);
  const auto sweep = [&](const auto& self, int axis, Index offset) -> void {
    const AxisMap map = maps[axis];
    const bool is_last = axis + 1 == spec.rank();
    for (Index i = begin[axis], stop = end[axis]; i < stop; ++i) {
      is_last ? visit(offset + map.offset(i)) : self(self, axis + 1, offset + map.offset(i));
    }
  };
  spec.rank() == 0 ? visit(0) : sweep(sweep, 0, 0);
}

/// The same for all elements.
template <class Visit>
void for_each_offset(const Spec& spec, const Visit& visit) {
  for_each_offset(spec, Dims::filled(spec.rank(), 0), spec.shape(), visit);
}

}  // namespace gradine
