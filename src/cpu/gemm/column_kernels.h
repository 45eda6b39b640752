// One column of a product in f32, by dot products along K. A transposed product has its few rows
// in the lanes, where 49 of them would take as long as 64. This takes those beyond the last whole
// vector.
#pragma once

#include "cpu/gemm/microkernel.h"

namespace gradine::gemm {

struct ColumnKernels {
  /// The most depth, and the fewest terms that the runs of A along it may have on average.
  static constexpr Index kMostDepth = 4 * kDepthBlock;
  static constexpr Index kShortestRun = 8;

  /// Computes column `column` of the product, with b[b_depth[k]] in place of its B(k, column).
  void (*multiply)(const Product& product, Index column, const float* b, const Index* b_depth);

  static const ColumnKernels& get(Isa isa);
};

}  // namespace gradine::gemm
