#include "gpu/table.h"

namespace gradine::gpu {

KernelTable pool_kernels() { return {}; }

}  // namespace gradine::gpu
