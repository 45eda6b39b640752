// What the microkernels of batch, group and layer norm share.
#include "cpu/simd/row-inl.h"
#include "ops/norm/cpu/kernels.h"

#if defined(GRADINE_OPS_NORM_PASSES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef GRADINE_OPS_NORM_PASSES_INL_H
#undef GRADINE_OPS_NORM_PASSES_INL_H
#else
#define GRADINE_OPS_NORM_PASSES_INL_H
#endif

HWY_BEFORE_NAMESPACE();
namespace gradine::HWY_NAMESPACE {

using norm::Affine;
using norm::kStreams;
using norm::Slopes;

/// Calls `body(first, apart, streams)` for rows `first`, `first + apart`... of which there are
/// `streams`, a constant. Each row comes once.
template <class Body>
HWY_INLINE void for_streams(Index rows, const Body& body) {
  const Index apart = rows / kStreams;
  for (Index row = 0; row < apart; ++row) body(row, apart, std::integral_constant<int, kStreams>());
  for (Index row = apart * kStreams; row < rows; ++row)
    body(row, 0, std::integral_constant<int, 1>());
}

/// Adds u to `sums` and u·v to `products` down each column, where `factors(row, column, count)`
/// returns u and v.
template <class T, class Factors>
HWY_INLINE void add_columns(Index rows, Index columns, T* sums, T* products,
                            const Factors& factors) {
  const Index apart = rows / kStreams;
  const auto add = [&](Index first, Index j, Index count, const auto& for_rows) GRADINE_INLINE {
    auto sum = zeros<T>();
    auto product = zeros<T>();
    for_rows([&](int i) GRADINE_INLINE {
      auto [u, v] = factors(first + i * apart, j, count);
      sum += u;
      product = hn::MulAdd(u, v, product);
    });
    store(load(sums + j, count) + sum, sums + j, count);
    store(load(products + j, count) + product, products + j, count);
  };
  // Whole vectors of `kStreams` distant rows are unrolled. A row's end and the rows that are left
  // over share one loop, which halves the code.
  for (Index first = 0; first < rows; first = first + 1 == apart ? apart * kStreams : first + 1) {
    const int streams = first < apart ? kStreams : 1;
    Index j = 0;
    for (; streams == kStreams && j + kLanes<T> <= columns; j += kLanes<T>)
      add(first, j, kLanes<T>, [](const auto& body) GRADINE_INLINE { unrolled<kStreams>(body); });
    for (; j < columns; j += kLanes<T>) {
      add(first, j, std::min(kLanes<T>, columns - j), [&](const auto& body) GRADINE_INLINE {
#pragma GCC unroll 1
        for (int i = 0; i < streams; ++i) body(i);
      });
    }
  }
}

/// The sums of `kRuns` runs that lie `stride` apart.
template <int kRuns, bool kHasDy, class S, class T>
HWY_INLINE Slopes sum_side_by_side(const S* x, const S* dy, Index size, Index stride, T center) {
  const auto sums = sum_row<T, 2>(size, [&](Index j, Index count) GRADINE_INLINE {
    std::array<Vec<T>, 2> terms;
    unrolled<kRuns>([&](int i) GRADINE_INLINE {
      const auto deviation = load_widened(x + i * stride + j, count) - splat(center);
      const auto u = kHasDy ? load_widened(dy + i * stride + j, count) : deviation;
      terms[0] = i == 0 ? u : terms[0] + u;
      terms[1] = i == 0 ? u * deviation : hn::MulAdd(u, deviation, terms[1]);
    });
    return terms;
  });
  return {sums[0], sums[1]};
}

template <class T>
HWY_INLINE Vec<T> mapped(Vec<T> x, const Affine<T>& affine) {
  return hn::MulAdd(x - splat(affine.center), splat(affine.slope), splat(affine.offset));
}

}  // namespace gradine::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
