#include "ops/reduce/cuda/kernels.h"

#include "gpu/map-inl.h"

namespace gradine::gpu {

KernelTable reduce_kernels() { return map_kernels<IsTie, TieShare>(); }

}  // namespace gradine::gpu
