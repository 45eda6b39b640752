#include "gpu/table.h"

namespace gradine::gpu {

KernelTable resize_kernels() { return {}; }

}  // namespace gradine::gpu
