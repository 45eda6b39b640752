#pragma once

#include "core/index.h"
#include "cpu/simd/storage.h"
#include "runtime/isa.h"
#include "runtime/reduction_kind.h"

namespace gradine {

/// `T` is `float`, `double` or `Index`, whose sums wrap around.
template <class T>
struct ReduceKernels {
  /// Each term is a value of `from`, or for `products`, that times its like in `factors`.
  struct Microkernels {
    /// Reduces `size` contiguous terms, at least one.
    T (*row)(const void* from, const void* factors, Index size) = nullptr;
    /// Reduces `rows` rows, at least one, that lie `stride` apart, to one row.
    void (*columns)(const void* from, const void* factors, Index rows, Index stride, Index columns,
                    T* to) = nullptr;
  };

  const Microkernels& operator[](Reduction kind) const {
    return by_kind[static_cast<std::size_t>(kind)];
  }

  /// The type behind each `void*`. A 16-bit type has sums only.
  DType storage;
  std::array<Microkernels, 3> by_kind{};
  /// Sums of products, of floating types.
  Microkernels products{};

  /// Those for data of the type `storage` if there are any, and otherwise those for `T`.
  static const ReduceKernels& get(Isa isa, DType storage = dtype_of<T>());
};

}  // namespace gradine
