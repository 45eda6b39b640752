// The matrix product over pairs of bf16, which AVX512-BF16 multiplies and adds up in f32 with one
// instruction. Denormal terms and sums count as zero.
#pragma once

#include "cpu/gemm/gemm.h"

namespace gradine {

template <>
struct GemmKernels<Bf16Pair> {
  static constexpr Index kTileRows = 6;
  /// Pairs that are summed in registers before they are added to the total.
  static constexpr Index kDepthBlock = 256;
  static constexpr Index lanes = 16;
  static constexpr Index panel = panel_vectors(32) * lanes;

  /// B must be packed, and A is never lanewise.
  void (*multiply)(const Product<Bf16Pair>& product);
  /// Packs B(k, j) = (from[rows[k] + j], from[gap + rows[k] + j]) into panels that lie
  /// `depth * panel` apart.
  void (*pack)(const BFloat16* from, Index gap, const Index* rows, Index depth, Index columns,
               Bf16Pair* to);

  /// Where the set or the CPU lacks the instruction, slow loops stand in for it, so that all
  /// around it can be tested.
  static const GemmKernels& get(Isa isa);
};

}  // namespace gradine
