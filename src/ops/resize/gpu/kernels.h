// Resizing on a GPU, as stencils.
#pragma once

#include "gpu/kernels/stencil.h"
#include "ops/resize/ruler.h"

namespace gradine::gpu {

/// A thread for each entry of the table.
template <class T>
struct TraceRulers {
  std::array<Ruler, 3> rulers;
  Reach<T>* table;
  /// From its start on, an axis has a row of `most_inputs()` for each output.
  T* weights;
  std::array<Index, 3> starts;

  GRADINE_DEVICE void operator()(const Thread& thread) const;
};

template <class T>
struct Resample {
  Stencil stencil;
  const Reach<T>* table;
  const T* weights;
  Reals<T> from;
  Reals<T> to;
  /// If false, all weights are 1.
  bool weighs;
  bool backward;

  GRADINE_DEVICE void operator()(const Thread& thread) const;
};

}  // namespace gradine::gpu
