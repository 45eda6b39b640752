#include "gpu/table.h"

namespace gradine::gpu {

KernelTable nms_kernels() { return {}; }

}  // namespace gradine::gpu
