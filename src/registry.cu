// The entry point of a back end whose kernels are linked into its library. It lists the kernels of
// the engines and the families.
#include "backends/kernel_table.h"

namespace gradine::gpu {

KernelTable cell_list_kernels();
KernelTable copy_kernels();
KernelTable fused_kernels();
KernelTable gemm_kernels();
KernelTable permute_kernels();
KernelTable reduction_kernels();
KernelTable sort_kernels();
KernelTable spin_kernels();
#define GRADINE_FAMILY(family, ...) KernelTable family##_kernels();
#include "ops/families.def"
#undef GRADINE_FAMILY

namespace {

KernelTable all_kernels() {
  KernelTable all = cell_list_kernels() + copy_kernels() + fused_kernels() + gemm_kernels() +
                    permute_kernels() + reduction_kernels() + sort_kernels() + spin_kernels();
#define GRADINE_FAMILY(family, ...) all = all + family##_kernels();
#include "ops/families.def"
#undef GRADINE_FAMILY
  return all;
}

const void* find_in_table(const char* type, std::size_t size) {
  // Never destroyed, since a plan may be made while the program exits.
  static const auto* const table = new KernelTable(all_kernels());
  for (const KernelEntry& entry : *table) {
    if (entry.type == type && entry.size == size) return entry.function;
  }
  return nullptr;
}

}  // namespace
}  // namespace gradine::gpu

const gradine::gpu::Module* gradine_back_end_3() {
  using namespace gradine::gpu;
  static constexpr Module kModule{GRADINE_VERSION, open_back_end, find_in_table};
  return &kModule;
}
