#include "backends/kernel_table.h"

namespace gradine::gpu {

/// The copy engine does all of this family's work.
KernelTable layout_kernels() { return {}; }

}  // namespace gradine::gpu
