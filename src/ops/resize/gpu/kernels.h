// Resizing on a GPU, as stencils.
#pragma once

#include "gpu/kernels/stencil.h"
#include "ops/resize/ruler.h"

namespace gradine::gpu {

/// The weights of one axis, as a row of `most` for each output.
template <class T>
struct AxisWeights {
  constexpr T* of(Index output) const { return data + output * most; }

  T* data;
  Index most;
};

/// A thread for each entry of the table.
template <class T>
struct TraceRulers {
  std::array<Ruler, 3> rulers;
  Reach<T>* table;
  std::array<AxisWeights<T>, 3> weights;

  GRADINE_DEVICE void operator()(const Thread& thread) const;
};

template <class T>
struct Resample {
  Stencil stencil;
  const Reach<T>* table;
  std::array<AxisWeights<T>, 3> weights;
  Reals<T> from;
  Reals<T> to;
  /// If false, all weights are 1.
  bool weighs;
  bool backward;

  GRADINE_DEVICE void operator()(const Thread& thread) const;
};

}  // namespace gradine::gpu
