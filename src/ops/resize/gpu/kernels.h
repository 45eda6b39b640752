// Resizing on a GPU, as stencils.
#pragma once

#include "gpu/kernels/stencil.h"
#include "ops/resize/ruler.h"

namespace gradine::gpu {

/// A thread for each entry of the table. Weights of 0 are left out, so that an infinite input does
/// not reach outputs that ignore it.
template <class T>
struct TraceRulers {
  std::array<Ruler, 3> rulers;
  Reach<T>* table;

  GRADINE_DEVICE void operator()(const Thread& thread) const;
};

template <class T>
struct Resample {
  Stencil stencil;
  const Reach<T>* table;
  Reals<T> from;
  Reals<T> to;
  /// If false, all weights are 1.
  bool linear;
  bool backward;

  GRADINE_DEVICE void operator()(const Thread& thread) const;
};

}  // namespace gradine::gpu
