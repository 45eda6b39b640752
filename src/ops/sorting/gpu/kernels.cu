#include "gpu/kernels/for_each-inl.h"
#include "ops/sorting/loops.h"

namespace gradine::gpu {

KernelTable sorting_kernels() {
  using namespace sorting;
  return for_each_kernels<FindLowest, ListKeys, ListLines, ListIndices>();
}

}  // namespace gradine::gpu
