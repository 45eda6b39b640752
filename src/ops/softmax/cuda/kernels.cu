#include "gpu/table.h"

namespace gradine::gpu {

KernelTable softmax_kernels() { return {}; }

}  // namespace gradine::gpu
