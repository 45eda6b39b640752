#include "cpu/gemm/column_kernels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/gemm/column_kernels.cpp"
#include <hwy/foreach_target.h>

#include "cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gradine::HWY_NAMESPACE {
namespace {

void multiply_column(const gemm::Product& p, Index column, const float* b, const Index* b_depth) {
  constexpr Index kMostDepth = gemm::ColumnKernels::kMostDepth;
  std::array<float, kMostDepth> terms;
  for (Index k = 0; k < p.depth; ++k) terms[k] = b[b_depth[k]];
  std::array<Index, kMostDepth / gemm::ColumnKernels::kShortestRun> ends;
  std::size_t runs = 0;
  for_each_run(Offsets(p.a_depth, p.depth), 1,
               [&](Index first, Index count) { ends[runs++] = first + count; });

  // These share the loads of B, and hide the latency of a multiply-add.
  constexpr int kRows = 8;
  for (Index row = 0; row < p.rows; row += kRows) {
    std::array<const float*, kRows> a;
    std::array<Vec<float>, kRows> sums;
    unrolled<kRows>([&](int i) GRADINE_INLINE {
      a[i] = static_cast<const float*>(p.a) + p.a_rows[std::min(row + i, p.rows - 1)];
      sums[i] = zeros<float>();
    });
    Index first = 0;
    for (const Index end : std::span(ends).first(runs)) {
      const Index start = p.a_depth[first];
      for_vectors<float>(end - first, [&](Index k, Index count) GRADINE_INLINE {
        const auto right = load(&terms[first + k], count);
        unrolled<kRows>([&](int i) GRADINE_INLINE {
          sums[i] = hn::MulAdd(load(a[i] + start + k, count), right, sums[i]);
        });
      });
      first = end;
    }
    std::array<float, kRows> totals;
    unrolled<kRows>([&](int i) GRADINE_INLINE { totals[i] = sum_of_lanes<float>(sums[i]); });
    for (Index i = 0; i < std::min<Index>(kRows, p.rows - row); ++i) {
      float& c = static_cast<float*>(p.c)[p.c_rows[row + i] + column];
      c = p.accumulate ? c + totals[i] : totals[i];
    }
  }
}

constexpr gemm::ColumnKernels kColumnKernels{multiply_column};

}  // namespace
}  // namespace gradine::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace gradine::gemm {
const ColumnKernels& ColumnKernels::get(Isa isa) { GRADINE_RETURN_KERNELS(kColumnKernels); }
}  // namespace gradine::gemm
#endif
