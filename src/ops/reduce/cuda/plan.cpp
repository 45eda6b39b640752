#include "ops/cuda/registry.h"

namespace gradine::gpu {

std::vector<Entry> reduce_entries() { return {}; }

}  // namespace gradine::gpu
