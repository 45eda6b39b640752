// A GPU's `Engines::copy` and `Engines::constant`.
#pragma once

#include "runtime/planner.h"

namespace gradine::gpu {

void add_copy(Planner& plan, const Buffer& from, const Buffer& to);
void add_constant(Planner& plan, double value, const Buffer& scalar);

/// As `Planner::converted` for each. If both change only their type, they share a launch.
std::pair<Buffer, Buffer> converted_together(Planner& plan, const Buffer& a, const Buffer& b,
                                             DType dtype, const Layout& layout);

}  // namespace gradine::gpu
