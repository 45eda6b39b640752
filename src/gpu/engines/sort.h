#pragma once

#include <utility>

#include "gpu/engines/launch.h"
#include "gpu/kernels/sort.h"

namespace gradine::gpu {

/// Adds the steps that sort scratch from `array_of<KeyedRow>`, and returns where it then lies.
inline Buffer sorted(Planner& plan, Buffer items) {
  const Index count = items.shape()[0];
  launch(plan, blocks_for(count),
         [=](const Run& run) { return SortRuns{run.data<KeyedRow>(items), count}; });
  Buffer spare = count > kThreads ? plan.temporary(items) : Buffer();
  for (Index length = kThreads; length < count; length *= 2) {
    launch(plan, blocks_for(count), [=](const Run& run) {
      return MergeRuns{run.data<KeyedRow>(items), run.data<KeyedRow>(spare), count, length};
    });
    std::swap(items, spare);
  }
  return items;
}

}  // namespace gradine::gpu
