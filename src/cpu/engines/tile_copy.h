#pragma once

#include <gradine/dtype.h>

#include "core/cache.h"
#include "cpu/engines/copy_kernels.h"

namespace gradine {

/// Copies a small matrix between any two sets of strides, with a change of type on the way.
class TileCopy {
 public:
  /// The most elements in a tile whose type changes or that is accumulated. Up to four buffers of
  /// this size are on the stack, and fit L1 together for 32-bit types.
  static constexpr Index kMaxElements = 2048;

  TileCopy(DType from, DType to, bool accumulate, Isa isa);

  void operator()(Matrix<const std::byte> from, Matrix<std::byte> to, Index rows,
                  Index columns) const;

  /// Copies any number of elements that are contiguous on both sides. `non_temporal` is advice.
  void run(const std::byte* from, std::byte* to, Index count, bool non_temporal) const {
    if (moves_ && non_temporal) return kernels_->stream(from, to, count * to_size_);
    run_in_pieces(from, to, count, non_temporal);
  }

  /// True if the bytes stay as they are.
  bool only_moves() const { return moves_; }
  Index from_size() const { return from_size_; }
  Index to_size() const { return to_size_; }
  const CopyKernels& kernels() const { return *kernels_; }

 private:
  void run_in_pieces(const std::byte* from, std::byte* to, Index count, bool non_temporal) const;
  void convert(const std::byte* from, std::byte* to, Index count) const;

  const CopyKernels* kernels_;
  bool moves_;
  Index from_size_;
  Index to_size_;
  CopyKernels::Move* move_from_;
  CopyKernels::Move* move_to_;
  /// A conversion passes through f32, f64 or i64. These are null where there is nothing to do.
  CopyKernels::Convert* widen_from_;
  CopyKernels::Convert* widen_to_;
  CopyKernels::Convert* add_;
  CopyKernels::Convert* narrow_;
};

}  // namespace gradine
