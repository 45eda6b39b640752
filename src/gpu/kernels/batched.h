// Many launches of one kernel as a single launch, as in a multi-tensor optimiser step.
#pragma once

#include "gpu/kernels/kernel.h"

namespace gradine::gpu {

/// A kernel that sets `kBatches` is also compiled as `Batched<Kernel>`.
template <class Kernel>
concept Batchable = Kernel::kBatches;

/// The launches, in device memory.
struct LaunchTable {
  Index count;
  /// The blocks of all launches up to each, itself included.
  const Index* ends;
  const void* kernels;
};

template <class Kernel>
struct SharedOf {};

template <HasShared Kernel>
struct SharedOf<Kernel> {
  using Shared = Kernel::Shared;
};

/// Its arguments are a `LaunchTable` and nothing else. batched-inl.h has its body.
template <class Kernel>
struct Batched : SharedOf<Kernel> {
  LaunchTable table;

  template <class... Memory>
  GRADINE_DEVICE void operator()(const Thread& thread, Memory&... shared) const;
};

}  // namespace gradine::gpu
