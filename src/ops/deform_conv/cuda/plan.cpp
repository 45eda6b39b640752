#include "ops/cuda/registry.h"

namespace gradine::gpu {

std::vector<Entry> deform_conv_entries() { return {}; }

}  // namespace gradine::gpu
