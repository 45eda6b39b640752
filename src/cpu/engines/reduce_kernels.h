#pragma once

#include "core/index.h"
#include "runtime/isa.h"
#include "runtime/reduction_kind.h"

namespace gradine {

template <class T>
struct ReduceKernels {
  struct Microkernels {
    /// Reduces `size` contiguous values, at least one.
    T (*row)(const T* from, Index size);
    /// Reduces `rows` rows, at least one, that lie `stride` apart, to one row.
    void (*columns)(const T* from, Index rows, Index stride, Index columns, T* to);
  };

  const Microkernels& operator[](Reduction kind) const {
    return kind == Reduction::sum ? sum : max;
  }

  Microkernels sum;
  Microkernels max;

  static const ReduceKernels& get(Isa isa);
};

}  // namespace gradine
