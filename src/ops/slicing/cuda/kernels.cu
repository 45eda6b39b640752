#include "gpu/table.h"

namespace gradine::gpu {

KernelTable slicing_kernels() { return {}; }

}  // namespace gradine::gpu
