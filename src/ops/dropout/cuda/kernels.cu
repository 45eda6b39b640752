#include "gpu/table.h"

namespace gradine::gpu {

KernelTable dropout_kernels() { return {}; }

}  // namespace gradine::gpu
