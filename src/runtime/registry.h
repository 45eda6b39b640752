// What the layers above give the runtime: operators, their GPU implementations, and engines.
#pragma once

#include "runtime/planner.h"

namespace gradine {
namespace gpu {

/// An implementation of an operator that serves every back end.
struct Entry {
  /// The operator's name.
  std::string_view op;
  Implementation implementation;
  /// If a vendor's library does the work, its name, which replaces the implementation's. A back
  /// end without that library gives none, and the entry is then left out.
  std::string_view (*library_name)(Device) = nullptr;
};

}  // namespace gpu

struct Family {
  std::vector<Operator> (*operators)();
  std::vector<gpu::Entry> (*gpu_entries)();
};

struct Registry {
  std::span<const Family> families;
  /// The compiler's own. They are found by name, but never listed.
  const std::vector<Operator>& (*fused_operators)();
  std::vector<gpu::Entry> (*fused_gpu_entries)();
  Engines cpu_engines;
  Engines gpu_engines;
};

/// A constant, which src/registry.cpp defines above all layers.
extern const Registry kRegistry;

}  // namespace gradine
