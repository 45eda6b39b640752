#include "gpu/table.h"

namespace gradine::gpu {

KernelTable loss_kernels() { return {}; }

}  // namespace gradine::gpu
