#include "gpu/engines/launch.h"

namespace gradine::gpu {

void enqueue(BackEnd& back_end, const void* kernel, const void* arguments, Index blocks,
             Stream stream) {
  const Index most = back_end.max_blocks();
  for (Index first = 0; first < blocks; first += most) {
    back_end.launch(kernel, arguments, first, std::min(most, blocks - first), stream);
  }
}

void submit(BackEnd& back_end, const Launch& launch, Stream stream) {
  if (LaunchBatch* const batch = LaunchBatch::recording()) return batch->add(launch);
  enqueue(back_end, launch.kernel, launch.arguments.data(), launch.blocks, stream);
}

Fault fault(const Planner& plan, std::string_view pattern) {
  return make_fault(plan.device(), text("{}: {}", plan.signature().op->name, pattern));
}

}  // namespace gradine::gpu
