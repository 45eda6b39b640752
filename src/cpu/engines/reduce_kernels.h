#pragma once

#include "core/index.h"
#include "runtime/isa.h"
#include "runtime/reduction_kind.h"

namespace gradine {

/// `T` is `float`, `double` or `Index`, whose sums wrap around.
template <class T>
struct ReduceKernels {
  struct Microkernels {
    /// Reduces `size` contiguous values, at least one.
    T (*row)(const T* from, Index size);
    /// Reduces `rows` rows, at least one, that lie `stride` apart, to one row.
    void (*columns)(const T* from, Index rows, Index stride, Index columns, T* to);
  };

  const Microkernels& operator[](Reduction kind) const {
    return by_kind[static_cast<std::size_t>(kind)];
  }

  std::array<Microkernels, 3> by_kind;

  static const ReduceKernels& get(Isa isa);
};

}  // namespace gradine
