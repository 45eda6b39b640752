// A tiled GEMM, for back ends that have no vendor's library.
#pragma once

#include "gpu/kernels/kernel.h"

namespace gradine::gpu {

/// A stack of matrices, one of whose two axes is the product's K. Strides are in elements.
template <class T>
struct GemmOperand {
  Reals<T> data;
  /// M for A, and N for B.
  Index extent;
  Index stride;
  Index k_stride;
};

/// C = A·B. A block computes a square tile of one matrix of C, and a thread `kOwn` x `kOwn`
/// elements of that. Each element is one chain of fused multiply-adds along K, in order.
template <class T>
struct TiledGemm {
  static constexpr int kOwn = kFloat4Size;
  static constexpr int kSide = 16;
  static constexpr int kTile = kSide * kOwn;
  /// The steps of K that are in shared memory at a time.
  static constexpr int kDepth = 16;
  static constexpr int kRegisters = 128;
  static_assert(kSide * kSide == kThreads && kTile * kDepth == kThreads * kFloat4Size);

  /// The padding keeps rows aligned for float4s, and spreads a column over the banks.
  using Panel = std::array<std::array<T, kTile + kFloat4Size>, kDepth>;
  struct alignas(16) Shared {
    Panel a;
    Panel b;
  };

  GemmOperand<T> a;
  GemmOperand<T> b;
  Index k;
  /// Column-major.
  Reals<T> c;
  Index c_stride;
  /// The offsets of each matrix of A, B and C.
  Nest<3> stack;
  Divisor tiles_down = ceil_div(a.extent, kTile);
  Divisor tiles_across = ceil_div(b.extent, kTile);

  GRADINE_DEVICE void operator()(const Thread& thread, Shared& shared) const;
};

}  // namespace gradine::gpu
