#include "ops/cuda/registry.h"

namespace gradine::gpu {

std::vector<Entry> conv_entries() { return {}; }

}  // namespace gradine::gpu
