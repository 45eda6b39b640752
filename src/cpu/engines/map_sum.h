// The elementwise engine followed by the reduction engine.
#pragma once

#include "core/geometry.h"
#include "cpu/engines/map.h"
#include "runtime/reduction.h"

namespace gradine {

/// Adds the steps that run `microkernel` over `inputs`, sum its one result over `axes`, and put
/// that in `y`, divided by `divisor`. The terms have the shape of `whole`, and lie in its order.
template <class T>
void add_map_sum(Planner& plan, MapKernel<T>* microkernel, const std::vector<Buffer>& inputs,
                 const Spec& whole, const Dims& axes, const Buffer& y,
                 const MapConstants& constants = {}, double divisor = 1) {
  if (y.shape() == whole.shape() && divisor == 1) {
    add_map<T>(plan, microkernel, inputs, {y}, constants);
    return;
  }
  const Buffer terms =
      plan.temporary(Spec(whole.shape(), dtype_of<T>(), Layout::ordered(memory_order(whole))));
  add_map<T>(plan, microkernel, inputs, {terms}, constants);
  add_reduction<T>(plan, Reduction::sum, terms, axes, y, divisor);
}

/// Scratch that holds `x` divided by `divisor`.
template <class T>
Buffer divided(Planner& plan, const Buffer& x, double divisor) {
  Buffer quotient =
      plan.temporary(Spec(x.shape(), dtype_of<T>(), Layout::ordered(memory_order(x))));
  add_reduction<T>(plan, Reduction::sum, x, {}, quotient, divisor);
  return quotient;
}

}  // namespace gradine
