#include "ops/cuda/registry.h"

namespace gradine::gpu {

std::vector<Entry> softmax_entries() { return {}; }

}  // namespace gradine::gpu
