#include "backends/kernel_table.h"

namespace gradine::gpu {

/// The decomposition needs no kernels of its own.
KernelTable attention_kernels() { return {}; }

}  // namespace gradine::gpu
