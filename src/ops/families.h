// What each family in families.def defines: its operators, and their implementations on a GPU.
#pragma once

#include "runtime/family.h"
#include "runtime/planner.h"

#define GRADINE_FAMILY(family, ...)           \
  namespace gradine {                         \
  namespace families {                        \
  extern const Family family;                 \
  }                                           \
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
inline Entry as_on_cpu(const Family& family, std::string_view op) {
  return {op, family.find(op).implementations.back()};
}

/// One implementation for all of a family.
std::vector<Entry> for_each_of(const std::vector<Operator>& family,
                               const Implementation& implementation);

}  // namespace gradine::gpu
