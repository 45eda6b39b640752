// The batch statistics of a part of a convolution's result, taken while it is in the cache.
#pragma once

#include <gradine/dtype.h>

#include "cpu/gemm/tables.h"
#include "runtime/isa.h"

namespace gradine::fused {

/// For each channel a center, the sum of the deviations from it, and the sum of their squares, as
/// in `norm::Moments`. They lie in three rows, `pitch` apart.
template <class T>
struct MomentRows {
  T* centers;
  Index pitch;

  T* sums() const { return centers + pitch; }
  T* squares() const { return centers + 2 * pitch; }
};

template <class T>
struct MomentKernels {
  /// Measures so many channels of the pixels at these offsets from `y`.
  using Measure = void(const void* y, Offsets pixels, Index channels, MomentRows<T> to);

  /// Adds up the moments of parts of so many pixels each, which lie three rows apart, for
  /// `kLineElements<T>` channels. The rows must have room for them all.
  void (*add_up)(MomentRows<T> parts, std::span<const Index> pixels, MomentRows<double> totals);
  Measure* plain;
  /// For f16 and for bf16, in f32 alone: on data of that type, and on data in f32 that is yet to be
  /// rounded to it.
  std::array<Measure*, 2> narrow{};
  std::array<Measure*, 2> rounding{};

  /// The kernel for data of type `held`, whose statistics are to be those of type `stored`.
  Measure* find(DType held, DType stored) const {
    if (size_of(stored) > 2 || narrow[0] == nullptr) return plain;
    return (held == stored ? narrow : rounding)[stored == DType::bf16 ? 1 : 0];
  }

  static const MomentKernels& get(Isa isa);
};

}  // namespace gradine::fused
