#include "ops/cuda/registry.h"

namespace gradine::gpu {

std::vector<Entry> slicing_entries() { return {}; }

}  // namespace gradine::gpu
