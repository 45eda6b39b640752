#pragma once

#include "cpu/engines/strip.h"
#include "cpu/simd/position.h"
#include "runtime/isa.h"

namespace gradine::pool {

template <class T>
struct Kernels {
  /// Sums each box, and divides by the product of its spans' divisors.
  void (*average)(const Strip&, const T* from, T* to);
  /// No box is empty. `positions` may be null.
  void (*max)(const Strip&, const T* x, T* y, Position<T>* positions);
  /// Sums the `dy` whose position is the target.
  void (*sum_chosen)(const Strip&, const Position<T>* positions, const T* dy, T* dx);
  /// Sums the `dy` whose `y` is the target's `x`.
  void (*sum_tied)(const Strip&, const T* x, const T* y, const T* dy, T* dx);
  /// True if every position is from 0 to `last`.
  bool (*within)(const Position<T>* positions, Index size, Position<T> last);

  static const Kernels& get(Isa isa);
};

}  // namespace gradine::pool
