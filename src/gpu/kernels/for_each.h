// The kernel behind `add_for_each`.
#pragma once

#include "gpu/kernels/kernel.h"

namespace gradine::gpu {

/// A thread for each item.
template <class Body>
struct ForEach {
  Body body;
  Index count;

  GRADINE_DEVICE void operator()(const Thread& thread) const;
};

}  // namespace gradine::gpu
