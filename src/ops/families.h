// What each family in families.def defines: its operators, and their implementations on a GPU.
#pragma once

#include "runtime/registry.h"

#define GRADINE_FAMILY(family)                \
  namespace gradine {                         \
  std::vector<Operator> family##_operators(); \
  namespace gpu {                             \
  std::vector<Entry> family##_entries();      \
  }                                           \
  }
#include "ops/families.def"
#undef GRADINE_FAMILY

namespace gradine::gpu {

/// For an operator whose plan on the CPU is made only of what serves every device: the planner's
/// copies and fills, `add_reduction` and `add_product`.
Entry as_on_cpu(std::string_view op);

/// One implementation for all of a family.
std::vector<Entry> for_each_of(const std::vector<Operator>& family,
                               const Implementation& implementation);

}  // namespace gradine::gpu
