// The kernels' SPIR-V, which spirv/pack.py puts into the library.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace gradine::gpu {

using Spirv = std::span<const std::uint32_t>;

struct KernelModules {
  /// The mangled name of its instance of `run_kernel`, and the name of its entry point.
  const char* symbol;
  const char* name;
  /// Of its struct of arguments.
  std::size_t size;
  std::size_t group_size;
  Spirv module;
  /// Empty unless `module` has f64 in operations that integers can stand in for.
  Spirv module_without_f64;
};

std::span<const KernelModules> all_modules();

}  // namespace gradine::gpu
