#pragma once

#include "cpu/engines/strip.h"
#include "cpu/simd/position.h"
#include "cpu/simd/storage.h"
#include "runtime/isa.h"

namespace gradine::pool {

template <class T>
struct Kernels {
  /// The type behind each `void*`: `T`, or a 16-bit type that is converted in registers.
  DType storage;

  /// Sums each box, and divides by the product of its spans' divisors.
  void (*average)(const Strip&, const void* from, void* to);
  /// No box is empty. `positions` may be null.
  void (*max)(const Strip&, const void* x, void* y, Position<T>* positions);
  /// Sums the `dy` whose position is the target.
  void (*sum_chosen)(const Strip&, const Position<T>* positions, const void* dy, void* dx);
  /// Sums the `dy` whose `y` is the target's `x`. It is rare, and takes `T` whatever the storage.
  void (*sum_tied)(const Strip&, const T* x, const T* y, const T* dy, T* dx);
  /// True if every position is from 0 to `last`.
  bool (*within)(const Position<T>* positions, Index size, Position<T> last);

  /// Those for data of the type `storage` if there are any, and otherwise those for `T`.
  static const Kernels& get(Isa isa, DType storage = dtype_of<T>());
};

}  // namespace gradine::pool
