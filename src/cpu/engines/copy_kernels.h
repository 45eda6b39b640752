#pragma once

#include <bit>

#include "core/index.h"
#include "runtime/isa.h"

namespace gradine {

/// A matrix of elements at any strides, which are in elements.
template <class Byte>
struct Matrix {
  Byte* data;
  Index row_stride;
  Index column_stride;
};

/// A matrix whose rows, or whose columns, are contiguous and start these many bytes after `data`.
template <class Byte>
struct Lines {
  Byte* data;
  const Index* starts;
};

struct CopyKernels {
  using Move = void(Matrix<const std::byte> from, Matrix<std::byte> to, Index rows, Index columns);
  using Convert = void(const void* from, void* to, Index count);

  /// Copies elements of 1, 2, 4 and 8 bytes. It transposes in registers where the source's rows
  /// and the target's columns are contiguous.
  std::array<Move*, 4> move;
  /// Copies a matrix from its columns to its rows. A cell is any number of bytes.
  void (*transpose)(Lines<const std::byte> from, Lines<std::byte> to, Index rows, Index columns,
                    Index cell);
  /// Narrowing rounds to nearest even.
  Convert* f16_to_f32;
  Convert* f32_to_f16;
  Convert* bf16_to_f32;
  Convert* f32_to_bf16;
  /// Anything but 0 is true.
  Convert* bool_to_f32;
  Convert* f32_to_bool;
  /// Between i64 and each of i32, u8 and booleans. Narrowing saturates.
  std::array<Convert*, 3> to_i64;
  std::array<Convert*, 3> from_i64;
  /// `to[i] += from[i]`
  Convert* add_f32;
  Convert* add_f64;
  /// A `memcpy` whose whole lines go straight to memory, which saves reading them first. Call it in
  /// a task of `parallel_for` only.
  void (*stream)(const std::byte* from, std::byte* to, Index bytes);

  Move* mover(DType dtype) const {
    return move[std::countr_zero(static_cast<unsigned>(size_of(dtype)))];
  }

  static const CopyKernels& get(Isa isa);
};

}  // namespace gradine
