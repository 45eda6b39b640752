#pragma once

#include "gpu/kernels/element_fault.h"
#include "ops/indexing/loops.h"

namespace gradine::gpu {

/// A thread for each tuple.
struct LocateRows {
  indexing::Locate loop;
  /// For each part of a tuple.
  std::array<ElementFault, kMaxRank> bad_index{};

  GRADINE_DEVICE void operator()(const Thread& thread) const;
};

}  // namespace gradine::gpu
