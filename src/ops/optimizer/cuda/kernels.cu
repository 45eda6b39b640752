#include "gpu/table.h"

namespace gradine::gpu {

KernelTable optimizer_kernels() { return {}; }

}  // namespace gradine::gpu
