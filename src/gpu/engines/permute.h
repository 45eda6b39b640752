#pragma once

#include "runtime/planner.h"

namespace gradine::gpu {

/// True for a copy that only moves elements, between buffers without blocks that 32-bit offsets
/// reach.
bool is_plain_permutation(const Buffer& from, const Buffer& to);

/// Adds the step that makes such a copy.
void add_permutation(Planner& plan, const Buffer& from, const Buffer& to);

}  // namespace gradine::gpu
