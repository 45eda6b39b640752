#include "ops/cuda/registry.h"

namespace gradine::gpu {

std::vector<Entry> dropout_entries() { return {}; }

}  // namespace gradine::gpu
