#include "gpu/table.h"

namespace gradine::gpu {

KernelTable deform_conv_kernels() { return {}; }

}  // namespace gradine::gpu
