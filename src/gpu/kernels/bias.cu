#include "gpu/kernels/bias.h"

#include "gpu/kernels/map-inl.h"

namespace gradine::gpu {

KernelTable bias_kernels() { return map_kernels<AddBias>(); }

}  // namespace gradine::gpu
