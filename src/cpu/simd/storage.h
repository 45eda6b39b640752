// Microkernels that compute in f32 on data that is stored in 16 bits. A family has a table of them
// for each type of storage, whose pointers to data are `void*`, so that its plans compile once.
#pragma once

#include <gradine/dtype.h>

namespace gradine {

/// Each `Table` has a member `storage`, which says what its microkernels read and write. Where an
/// instruction set has none for a 16-bit type, that type's table is the wide one.
template <class Table>
struct ByStorage {
  const Table& operator[](DType dtype) const {
    if (dtype == DType::bf16) return bf16;
    return dtype == DType::f16 ? f16 : wide;
  }

  Table wide;
  Table bf16;
  Table f16;
};

/// The storage to ask for: the type of these buffers, or f32 if they differ or one accumulates.
/// All but the first may be left out.
template <class Buffer, class... Others>
DType shared_dtype(const Buffer& first, const Others&... others) {
  const auto fits = [&](const Buffer& buffer) {
    return !buffer || (buffer.dtype() == first.dtype() && !buffer.accumulates());
  };
  return (fits(first) && ... && fits(others)) ? first.dtype() : DType::f32;
}

}  // namespace gradine

/// Defines `Table<T>::get(isa, storage)` for float and double from each set's variable template
/// `tables<T>`, a `ByStorage`.
// NOLINTBEGIN(bugprone-macro-parentheses): the arguments name templates.
#define GRADINE_EXPORT_KERNELS_BY_STORAGE(Table, tables)                               \
  template <class T>                                                                   \
  const Table<T>& Table<T>::get(Isa isa, DType storage) {                              \
    const auto of_isa = [isa]() -> const auto& { GRADINE_RETURN_KERNELS(tables<T>); }; \
    return of_isa()[storage];                                                          \
  }                                                                                    \
  template struct Table<float>;                                                        \
  template struct Table<double>
// NOLINTEND(bugprone-macro-parentheses)
