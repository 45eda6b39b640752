// Scalar loops that are written once for the CPU and for GPUs. They suit work that follows indices
// or depends on the element before, and so gains little from vector registers.
#pragma once

#include "gpu/engines/launch.h"
#include "gpu/kernels/for_each.h"
#include "ops/common/chunks.h"

namespace gradine {

/// Adds the step that calls `body(item)` for `count` items of about `cost` elements each, in any
/// order, where `body` is `make(run)`. The family lists its type in `gpu::for_each_kernels`.
template <class Make>
void add_for_each(Planner& plan, Index count, Index cost, const Make& make) {
  using Body = std::invoke_result_t<Make, const Run&>;
  if (is_gpu(plan.device())) {
    return gpu::launch(plan, gpu::blocks_for(count),
                       [=](const Run& run) { return gpu::ForEach<Body>{make(run), count}; });
  }
  plan.step([=](const Run& run) {
    parallel_ranges(run.context(), count, cost, [body = make(run)](Index begin, Index end) {
      for (Index item = begin; item < end; ++item) body(item);
    });
  });
}

/// A GPU needs many short chunks to fill it. On the CPU, few lines should need a second pass.
inline Chunks chunks_of(const Planner& plan, Index outer, Index extent, Index inner) {
  const Index length = std::clamp<Index>(extent, 1, is_gpu(plan.device()) ? 64 : 4096);
  return {outer, extent, length, ceil_div(extent, length), inner};
}

}  // namespace gradine
