// The plans are those of the CPU. Only the steps that make and sort the picks are the GPU's own.
#include "gpu/engines/element_fault.h"
#include "gpu/engines/sort.h"
#include "ops/families.h"
#include "ops/indexing/gpu/kernels.h"
#include "ops/indexing/plans.h"

namespace gradine::gpu {
namespace {

void launch_locate(Planner& plan, const indexing::Locate& loop, const Buffer& indices,
                   const Buffer& picks) {
  LocateRows kernel{loop};
  for (int part = 0; part < loop.length; ++part) {
    const Index extent = loop.extents[part];
    kernel.bad_index[part] =
        element_fault(plan, "indices", indices.shape(), text("{} to {}", -extent, extent - 1));
  }
  launch(plan, blocks_for(loop.origins.count), [=](const Run& run) {
    LocateRows bound = kernel;
    bound.loop.indices = run.data<Index>(indices);
    bound.loop.picks = run.data<KeyedRow>(picks);
    return bound;
  });
}

constexpr indexing::PickSteps kGpuPickSteps{launch_locate, sorted};

}  // namespace

std::vector<Entry> indexing_entries() {
  return for_each_of(indexing_operators(), indexing::implemented_with(kGpuPickSteps));
}

}  // namespace gradine::gpu
