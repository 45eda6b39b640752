#pragma once

#include "core/index.h"
#include "runtime/isa.h"

namespace gradine {

/// Neighbours in memory whose logical positions are `first, first + step...` in one segment.
struct DropoutRow {
  std::uint64_t key;
  std::uint32_t first;
  std::uint32_t step;
  Index size;
};

template <class T>
struct DropoutKernels {
  /// Multiplies by `scale` where the element's number is at least `threshold`, and otherwise by 0.
  /// `y` may be `x`.
  void (*drop)(const T* x, T* y, const DropoutRow& row, T threshold, T scale);

  static const DropoutKernels& get(Isa isa);
};

}  // namespace gradine
