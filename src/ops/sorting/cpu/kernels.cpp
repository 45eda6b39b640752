#include "ops/sorting/cpu/kernels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/sorting/cpu/kernels.cpp"
#include <hwy/foreach_target.h>

#include "cpu/simd/row-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gradine::HWY_NAMESPACE {
namespace {

/// Integers that ascend as the values do, with all NaNs alike and last, and −0 equal to 0.
template <class T>
HWY_INLINE auto ranks_of(Vec<T> values) {
  using Rank = hwy::MakeSigned<T>;
  const Tag<Rank> ranks;
  const auto magnitudes = hn::BitCast(ranks, hn::Abs(values));
  const auto signed_ranks = hn::IfThenElse(hn::BitCast(ranks, values) < hn::Zero(ranks),
                                           hn::Zero(ranks) - magnitudes, magnitudes);
  return hn::IfThenElse(hn::RebindMask(ranks, hn::IsNaN(values)),
                        splat(std::numeric_limits<Rank>::max()), signed_ranks);
}

/// Finds the greatest rank, and then its place, in pieces that stay in L1.
template <class T>
Index row(const T* from, Index size, T sign) {
  using Rank = hwy::MakeSigned<T>;
  constexpr Index kPiece = 2048;
  const auto ranks_at = [&](Index i, Index count) GRADINE_INLINE {
    return hn::IfThenElse(hn::FirstN(Tag<Rank>(), count),
                          ranks_of<T>(load(from + i, count) * splat(sign)),
                          splat(std::numeric_limits<Rank>::min()));
  };
  Rank best = std::numeric_limits<Rank>::min();
  Index best_piece = 0;
  for (Index first = 0; first < size; first += kPiece) {
    auto greatest = splat(best);
    cover_row<T>(std::min(kPiece, size - first), [&](Index i, Index count) GRADINE_INLINE {
      greatest = hn::Max(greatest, ranks_at(first + i, count));
    });
    const Rank own = hn::GetLane(hn::MaxOfLanes(Tag<Rank>(), greatest));
    if (own > best) best_piece = first;
    best = own;
  }
  for (Index i = best_piece;; i += kLanes<T>) {
    const auto is_best = ranks_at(i, std::min(kLanes<T>, size - i)) == splat(best);
    if (const Index lane = hn::FindFirstTrue(Tag<Rank>(), is_best); lane >= 0) return i + lane;
  }
}

template <class T>
void columns(const T* from, Index rows, Index stride, Index columns, T sign, Index* to) {
  using Rank = hwy::MakeSigned<T>;
  // Rows are read this many elements at a time, so that the hardware fetches ahead.
  constexpr Index kWidth = 256;
  for (Index first = 0; first < columns; first += kWidth) {
    const Index width = std::min(kWidth, columns - first);
    std::array<Rank, kWidth> best;
    std::array<Rank, kWidth> places{};
    best.fill(std::numeric_limits<Rank>::min());
    for (Index i = 0; i < rows; ++i) {
      for_vectors<T>(width, [&](Index j, Index count) GRADINE_INLINE {
        const auto ranks = ranks_of<T>(load(from + i * stride + first + j, count) * splat(sign));
        const auto wins = ranks > load(&best[j]);
        store(hn::IfThenElse(wins, splat(static_cast<Rank>(i)), load(&places[j])), &places[j]);
        store(hn::Max(ranks, load(&best[j])), &best[j]);
      });
    }
    std::copy_n(places.begin(), width, to + first);
  }
}

template <class T>
constexpr ArgmaxKernels<T> kArgmaxKernels{row<T>, columns<T>};

}  // namespace
}  // namespace gradine::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace gradine {
GRADINE_EXPORT_KERNELS(ArgmaxKernels, kArgmaxKernels);
}  // namespace gradine
#endif
