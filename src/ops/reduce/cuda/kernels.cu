#include "gpu/table.h"

namespace gradine::gpu {

KernelTable reduce_kernels() { return {}; }

}  // namespace gradine::gpu
