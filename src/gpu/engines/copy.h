// A GPU's `Engines::copy` and `Engines::constant`.
#pragma once

#include "runtime/planner.h"

namespace gradine::gpu {

void add_copy(Planner& plan, const Buffer& from, const Buffer& to);
void add_constant(Planner& plan, double value, const Buffer& scalar);

}  // namespace gradine::gpu
