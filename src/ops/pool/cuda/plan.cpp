#include "ops/cuda/registry.h"

namespace gradine::gpu {

std::vector<Entry> pool_entries() { return {}; }

}  // namespace gradine::gpu
