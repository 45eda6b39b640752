#include "ops/cuda/registry.h"

namespace gradine::gpu {

std::vector<Entry> nms_entries() { return {}; }

}  // namespace gradine::gpu
