// The reduction engine.
#pragma once

#include "cpu/engines/reduce_kernels.h"
#include "runtime/planner.h"

namespace gradine {

/// Adds the steps that reduce `x` over `axes` into `y` and divide by `divisor`. The shape of `y`
/// is what remains of that of `x`, give or take extents of 1. Buffers may have any type and
/// layout, and `y` may accumulate. Over no elements a sum is 0 and a maximum is -infinity.
template <class T>
void add_reduction(Planner& plan, Reduction kind, const Buffer& x, const Dims& axes,
                   const Buffer& y, double divisor = 1);

/// `buffer` seen at a shape that differs from its own only in extents of 1.
Buffer with_unit_axes(Planner& plan, const Buffer& buffer, const Shape& shape);

}  // namespace gradine
