// How .cu files list their kernels, and the two functions that each back end defines for that.
#pragma once

#include <typeinfo>

#include "core/back_end.h"

namespace gradine::gpu {

struct KernelEntry {
  /// As `Module::find_kernel` takes and gives them.
  std::string_view type;
  std::size_t size;
  const void* function;
};

using KernelTable = std::vector<KernelEntry>;

/// As `Module::open`.
BackEnd& open_back_end();

/// What `BackEnd::launch` takes for this kernel. The back end's thread.h defines it.
template <class Kernel>
const void* function_of();

template <class... Kernels>
KernelTable kernels() {
  return {{typeid(Kernels).name(), sizeof(Kernels), function_of<Kernels>()}...};
}

/// Each template for `float` and for `double`.
template <template <class> class... Kernels>
KernelTable real_kernels() {
  return kernels<Kernels<float>..., Kernels<double>...>();
}

inline KernelTable operator+(KernelTable table, const KernelTable& more) {
  table.insert(table.end(), more.begin(), more.end());
  return table;
}

}  // namespace gradine::gpu
