#include "gpu/table.h"

namespace gradine::gpu {

KernelTable norm_kernels() { return {}; }

}  // namespace gradine::gpu
