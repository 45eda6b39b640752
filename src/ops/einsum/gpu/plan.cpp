#include "ops/families.h"

namespace gradine::gpu {

/// Both operators are decompositions.
std::vector<Entry> einsum_entries() { return {}; }

}  // namespace gradine::gpu
