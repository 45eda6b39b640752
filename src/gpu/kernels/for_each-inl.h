// The body of `ForEach`, for the .cu files that list its instances.
#pragma once

#include "gpu/kernels/for_each.h"
#include "gpu/kernels/kernel-inl.h"

namespace gradine::gpu {

template <class Body>
GRADINE_DEVICE void ForEach<Body>::operator()(const Thread& thread) const {
  if (thread.global() < count) body(thread.global());
}

template <class... Bodies>
KernelTable for_each_kernels() {
  return kernels<ForEach<Bodies>...>();
}

}  // namespace gradine::gpu
