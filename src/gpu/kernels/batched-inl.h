// The body of `Batched`. Only .cu files include this.
#pragma once

#include "gpu/kernels/batched.h"
#include "gpu/kernels/kernel-inl.h"

namespace gradine::gpu {

template <class Kernel>
template <class... Memory>
GRADINE_DEVICE void Batched<Kernel>::operator()(const Thread& thread, Memory&... shared) const {
  const Index own =
      first_where(0, table.count, [&](Index i) { return table.ends[i] > thread.block(); });
  const Kernel& kernel = static_cast<const Kernel*>(table.kernels)[own];
  kernel(thread.without_blocks(own == 0 ? 0 : table.ends[own - 1]), shared...);
}

/// Each kernel, and its `Batched` form if it has one.
template <class... Kernels>
KernelTable kernels_and_batches() {
  const auto batch_of = []<class Kernel>(const Kernel*) {
    if constexpr (Batchable<Kernel>) {
      return kernels<Batched<Kernel>>();
    } else {
      return KernelTable();
    }
  };
  return (kernels<Kernels...>() + ... + batch_of(static_cast<const Kernels*>(nullptr)));
}

}  // namespace gradine::gpu
