#include "ops/families.h"

namespace gradine::gpu {

/// `add_product` goes to the vendor's GEMM on a GPU.
std::vector<Entry> matmul_entries() {
  return {as_on_cpu(families::matmul, "matmul"), as_on_cpu(families::matmul, "matmul_backward"),
          as_on_cpu(families::matmul, "linear")};
}

}  // namespace gradine::gpu
