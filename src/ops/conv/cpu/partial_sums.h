// Split-K for a weight gradient. Its tasks take blocks of channels. Only where those are too few
// are its pixels, which are the GEMM's K, also cut into shares, each with a partial sum of its own.
// The shares depend on the shape alone.
#pragma once

#include <bit>

#include "ops/conv/cpu/algorithm.h"
#include "runtime/reduction.h"

namespace gradine {

class SplitK {
 public:
  /// There are `fewest` shares, or as many up to about `wanted` as stay within a quarter of the
  /// data, since they are written and read again. They are a power of two, which the usual thread
  /// counts divide. A single share is dw itself.
  SplitK(Planner& plan, const WeightGradient& problem, DType dtype, Index fewest, Index wanted)
      : dw_(problem.dw) {
    const Index affordable = (problem.x.count() + problem.dy.count()) / 4 / dw_.count();
    const auto even = [](Index count) { return std::bit_floor<std::size_t>(count); };
    const auto shares = std::max<Index>(fewest, std::min(even(wanted * 3 / 2), even(affordable)));
    if (shares == 1) return;
    Dims order{0};
    for (const Index axis : outputs_last(dw_)) order.push_back(axis + 1);
    sums_ = plan.temporary(Spec(joined({shares}, dw_.shape()), dtype, Layout::ordered(order)));
  }

  Index shares() const { return sums_ ? sums_.shape()[0] : 1; }
  /// The first share, which the others follow.
  Buffer first() const {
    return sums_ ? sums_.view(dw_.shape(), part_of(sums_.strides(), 1)) : dw_;
  }

  /// Adds the steps that give dw.
  void add_up(Planner& plan) const {
    const auto reduce = sums_.dtype() == DType::f64 ? add_reduction<double> : add_reduction<float>;
    if (sums_) reduce(plan, Reduction::sum, sums_, {0}, dw_, 1);
  }

 private:
  Buffer dw_;
  Buffer sums_;
};

/// The beginning and the end of one of `shares` even parts of `count` items.
inline std::pair<Index, Index> share_of(Index count, Index share, Index shares) {
  return {share * count / shares, (share + 1) * count / shares};
}

}  // namespace gradine
