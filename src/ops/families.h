// The implementations that run on a GPU.
#pragma once

#include "runtime/operator.h"

namespace gradine::gpu {

struct Entry {
  /// The operator's name.
  std::string_view op;
  Implementation implementation;
};

/// In the order in which plans try them. The last takes every valid problem.
std::span<const Entry> entries_for(std::string_view op);

/// For an operator whose plan on the CPU is made only of what serves every device: the planner's
/// copies and fills, `add_reduction` and `add_product`.
Entry as_on_cpu(std::string_view op);

/// One implementation for all of a family.
std::vector<Entry> for_each_of(const std::vector<Operator>& family,
                               const Implementation& implementation);

#define GRADINE_FAMILY(family) std::vector<Entry> family##_entries();
#include "ops/families.def"
#undef GRADINE_FAMILY

}  // namespace gradine::gpu
