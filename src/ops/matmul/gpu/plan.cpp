#include "ops/families.h"

namespace gradine::gpu {

/// `add_product` goes to the vendor's GEMM on a GPU.
std::vector<Entry> matmul_entries() {
  return {as_on_cpu("matmul"), as_on_cpu("matmul_backward"), as_on_cpu("linear")};
}

}  // namespace gradine::gpu
