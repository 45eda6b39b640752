// Dropout on a GPU, with the mask that it has on the CPU.
#pragma once

#include "gpu/kernels/kernel.h"

namespace gradine::gpu {

/// A thread for each float4 of `x` and `y`, which are dense and lie alike.
template <class T>
struct Drop {
  /// From an element's offset to its row-major position.
  Nest<1> positions;
  std::uint32_t threshold;
  T scale;
  const std::int64_t* state;
  Index stream;
  Reals<T> x;
  Reals<T> y;

  GRADINE_DEVICE void operator()(const Thread& thread) const;
};

struct AdvanceDropoutState {
  const std::uint64_t* state;
  std::uint64_t* next;

  GRADINE_DEVICE void operator()(const Thread& thread) const;
};

}  // namespace gradine::gpu
