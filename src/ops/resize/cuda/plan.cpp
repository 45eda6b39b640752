#include "ops/cuda/registry.h"

namespace gradine::gpu {

std::vector<Entry> resize_entries() { return {}; }

}  // namespace gradine::gpu
