// Pooling on a GPU, as stencils.
#pragma once

#include "gpu/kernels/stencil.h"
#include "ops/pool/axis.h"

namespace gradine::gpu {

/// Positions in a plane, as i32 or as i64.
struct Positions {
  void* data;
  bool wide;
};

/// A thread for each entry of the table.
template <class T>
struct TraceWindows {
  std::array<pool::Axis, kSpatialAxes> axes;
  Reach<T>* table;

  GRADINE_DEVICE void operator()(const Thread& thread) const;
};

/// Either output may be left out.
template <class T>
struct PoolMaxima {
  Stencil stencil;
  const Reach<T>* table;
  Reals<T> x;
  Reals<T> y;
  Positions positions;

  GRADINE_DEVICE void operator()(const Thread& thread) const;
};

/// Each input sums the gradients of the outputs that chose it.
template <class T>
struct SumChosen {
  Stencil stencil;
  const Reach<T>* table;
  Positions positions;
  Reals<T> dy;
  Reals<T> dx;
  Index plane;
  Fault bad_position;

  GRADINE_DEVICE void operator()(const Thread& thread) const;
};

/// Each input sums the gradients of the outputs that it equals.
template <class T>
struct SumTied {
  Stencil stencil;
  const Reach<T>* table;
  Reals<T> x;
  Reals<T> y;
  Reals<T> dy;
  Reals<T> dx;

  GRADINE_DEVICE void operator()(const Thread& thread) const;
};

/// Both passes of an average.
template <class T>
struct PoolSums {
  Stencil stencil;
  const Reach<T>* table;
  Reals<T> from;
  Reals<T> to;
  bool backward;
  T divisor;
  /// If true, the factors in the table multiply the divisor.
  bool varies;

  GRADINE_DEVICE void operator()(const Thread& thread) const;
};

}  // namespace gradine::gpu
