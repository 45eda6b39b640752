// The kernels that a back end holds.
#pragma once

#include <cstddef>
#include <string_view>
#include <typeinfo>
#include <vector>

namespace gradine::gpu {

struct KernelEntry {
  /// The mangled name and the size of its struct, by which the core asks for it.
  std::string_view type;
  std::size_t size;
  const void* function;
};

using KernelTable = std::vector<KernelEntry>;

/// What the back end launches. It comes with the thread.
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

/// Throws `Unsupported` if there is no such kernel, which means a core of another build.
const KernelEntry& find_in_tables(std::string_view type, std::size_t size);

/// Throws `Unsupported` unless the core is of the back end's own version.
void require_version(std::string_view core_version);

KernelTable copy_kernels();
KernelTable reduction_kernels();
KernelTable sort_kernels();
KernelTable spin_kernels();

}  // namespace gradine::gpu
