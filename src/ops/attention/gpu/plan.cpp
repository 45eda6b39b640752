#include "ops/families.h"

namespace gradine::gpu {

/// The decomposition runs on the vendor's GEMM.
std::vector<Entry> attention_entries() { return {}; }

}  // namespace gradine::gpu
