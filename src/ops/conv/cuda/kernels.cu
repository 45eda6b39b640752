#include "gpu/table.h"

namespace gradine::gpu {

KernelTable conv_kernels() { return {}; }

}  // namespace gradine::gpu
