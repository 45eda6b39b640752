#include "ops/cuda/registry.h"

namespace gradine::gpu {

std::vector<Entry> norm_entries() { return {}; }

}  // namespace gradine::gpu
