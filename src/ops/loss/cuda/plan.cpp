#include "ops/cuda/registry.h"

namespace gradine::gpu {

std::vector<Entry> loss_entries() { return {}; }

}  // namespace gradine::gpu
