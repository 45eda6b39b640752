// From points to the ordered-scatter engine's quads and back, with vectors along the points.
#pragma once

#include "cpu/engines/scatter/kernels.h"
#include "ops/sampling/points.h"

namespace gradine::sampling {

using namespace ordered_scatter;

/// A block of points. Each array has a value for each.
template <class T>
struct Points {
  PointRule rule;
  /// Whole vectors.
  Index count;
  /// Pairs of x and y.
  const T* coordinates;
  /// Null if all are 1.
  const T* weights;
  /// Of its level.
  const T* widths;
  const T* heights;
  const std::int32_t* starts;
};

/// Point `i` has quad `i`. A bicubic one has a quad for each of its rows, at `i + row * count`.
template <class T>
struct PointKernels {
  using Locate = void(const Points<T>&, Quad<std::int32_t>* pixels, Quad<T>* weights);
  /// From `Kernels::correlate`'s products to the points' gradients.
  using Differentiate = void(const Points<T>&, const Quad<T>* dots, T* dcoordinates, T* dweights);

  /// By `GridMode`. The nearest pixel has no derivative.
  std::array<Locate*, 3> locate;
  std::array<Differentiate*, 3> differentiate;

  static const PointKernels& get(Isa isa);
};

}  // namespace gradine::sampling
