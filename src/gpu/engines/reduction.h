// The reduction engine on a GPU.
#pragma once

#include "runtime/planner.h"

namespace gradine::gpu {

/// What `gradine::add_reduction` does on a GPU.
template <class T>
void add_reduction(Planner& plan, Reduction kind, const Buffer& x, const Dims& axes,
                   const Buffer& y, double divisor = 1);

}  // namespace gradine::gpu
