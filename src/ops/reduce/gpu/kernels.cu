#include "ops/reduce/gpu/kernels.h"

#include "gpu/kernels/for_each-inl.h"
#include "gpu/kernels/map-inl.h"
#include "ops/reduce/loops.h"

namespace gradine::gpu {

KernelTable reduce_kernels() {
  using reduce::Scan;
  return map_kernels<IsTie, TieShare>() +
         for_each_kernels<reduce::FoldIntegers, Scan<float>, Scan<double>, Scan<Index>>();
}

}  // namespace gradine::gpu
