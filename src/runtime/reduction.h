// Sums, maxima and minima over axes, on whichever device a plan is for.
#pragma once

#include "runtime/planner.h"

namespace gradine {

/// Adds the steps that reduce `x` over `axes` into `y` and divide by `divisor`. The shape of `y`
/// is what remains of that of `x`, give or take extents of 1. Buffers may have any type and
/// layout, and `y` may accumulate. Over no elements a sum is 0, and there is no extreme.
inline void add_reduction(Planner& plan, DType arithmetic, Reduction kind, const Buffer& x,
                          const Dims& axes, const Buffer& y, double divisor = 1) {
  const Engines& engines = plan.engines();
  const auto reduce = arithmetic == DType::f64 ? engines.reduce_f64 : engines.reduce_f32;
  reduce(plan, kind, x, axes, y, divisor);
}

template <std::floating_point T>
void add_reduction(Planner& plan, Reduction kind, const Buffer& x, const Dims& axes,
                   const Buffer& y, double divisor = 1) {
  add_reduction(plan, dtype_of<T>(), kind, x, axes, y, divisor);
}

}  // namespace gradine
