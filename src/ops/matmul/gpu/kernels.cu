#include "backends/kernel_table.h"

namespace gradine::gpu {

/// The vendor's GEMM and the engines do all of this family's work.
KernelTable matmul_kernels() { return {}; }

}  // namespace gradine::gpu
