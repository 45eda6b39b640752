// Counts how well a kernel would use a GPU's lanes and memory.
//
// In the traced back end, the compiler's instrumentation reports each basic block, call and access
// of a kernel. A warp's traces are then replayed in lockstep, as a GPU would run them: lanes that
// branch apart take turns, and join again at the first place that they all reach.
#pragma once

#include <functional>

#include "stream.h"

namespace gradine::gpu::host_run {

/// Adds to `usage` what the threads do in `run_block`. In the plain back end that is nothing.
void trace_block(Usage& usage, const std::function<void()>& run_block);

}  // namespace gradine::gpu::host_run
