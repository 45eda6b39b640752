#include "gpu/table.h"

namespace gradine::gpu {

KernelTable elementwise_kernels() { return {}; }

}  // namespace gradine::gpu
