#include "ops/cuda/registry.h"

namespace gradine::gpu {

std::vector<Entry> elementwise_entries() { return {}; }

}  // namespace gradine::gpu
