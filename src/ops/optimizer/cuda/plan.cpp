#include "ops/cuda/registry.h"

namespace gradine::gpu {

std::vector<Entry> optimizer_entries() { return {}; }

}  // namespace gradine::gpu
