#include "ops/cuda/registry.h"

namespace gradine::gpu {

std::vector<Entry> matmul_entries() { return {}; }

}  // namespace gradine::gpu
