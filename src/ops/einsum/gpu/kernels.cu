#include "backends/kernel_table.h"

namespace gradine::gpu {

/// Other families do all of this one's work.
KernelTable einsum_kernels() { return {}; }

}  // namespace gradine::gpu
