// Gathers the kernels of the engines and of every family.
#include <gradine/error.h>

#include <string>

#include "backends/kernel_table.h"

namespace gradine::gpu {

#define GRADINE_FAMILY(family) KernelTable family##_kernels();
#include "ops/families.def"
#undef GRADINE_FAMILY

const KernelEntry& find_in_tables(std::string_view type, std::size_t size) {
  static const auto* const tables = new std::vector<KernelTable>{
      copy_kernels(),
      reduction_kernels(),
      sort_kernels(),
      spin_kernels(),
#define GRADINE_FAMILY(family) family##_kernels(),
#include "ops/families.def"
#undef GRADINE_FAMILY
  };
  for (const KernelTable& table : *tables) {
    for (const KernelEntry& entry : table) {
      if (entry.type == type && entry.size == size) return entry;
    }
  }
  throw Unsupported("cuda: the back end is of another build, and lacks the kernel " +
                    std::string(type));
}

void require_version(std::string_view core_version) {
  if (core_version == GRADINE_VERSION) return;
  throw Unsupported("cuda: the back end is of version " GRADINE_VERSION ", but the library is of " +
                    std::string(core_version));
}

}  // namespace gradine::gpu
