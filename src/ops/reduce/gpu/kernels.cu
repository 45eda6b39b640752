#include "ops/reduce/gpu/kernels.h"

#include "gpu/kernels/map-inl.h"

namespace gradine::gpu {

KernelTable reduce_kernels() { return map_kernels<IsTie, TieShare>(); }

}  // namespace gradine::gpu
