// What `Planner::copy` and `Planner::fill` do on a GPU.
#pragma once

#include "runtime/planner.h"

namespace gradine::gpu {

/// Between buffers of one shape with elements, in any layouts and types.
void add_copy(Planner& plan, const Buffer& from, const Buffer& to);

/// Sets a buffer of one element.
void add_constant(Planner& plan, double value, const Buffer& scalar);

}  // namespace gradine::gpu
