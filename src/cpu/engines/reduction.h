// The reduction engine on the CPU. Plans reach it through `add_reduction`.
#pragma once

#include "runtime/planner.h"

namespace gradine {

/// `T` is `float`, `double` or `Index`.
template <class T>
void add_cpu_reduction(Planner& plan, Reduction kind, const Buffer& x, const Dims& axes,
                       const Buffer& y, double divisor);

}  // namespace gradine
