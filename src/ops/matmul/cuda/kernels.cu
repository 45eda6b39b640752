#include "gpu/table.h"

namespace gradine::gpu {

KernelTable matmul_kernels() { return {}; }

}  // namespace gradine::gpu
