#pragma once

#include "runtime/planner.h"

namespace gradine {

/// Scratch for `count` structs, as [count, bytes of one].
template <class Item>
Buffer array_of(Planner& plan, Index count) {
  return plan.temporary(Spec({count, sizeof(Item)}, DType::u8));
}

}  // namespace gradine
