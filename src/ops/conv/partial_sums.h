// A weight gradient's tasks take blocks of channels. Only where those are too few are its pixels
// also cut into shares, each with a sum of its own. The shares go by the shape alone.
#pragma once

#include "ops/conv/algorithm.h"
#include "ops/reduction.h"

namespace gradine {

class PartialSums {
 public:
  /// Each share has the axes of dw, in `order`. There are `fewest` shares, or as many up to
  /// `wanted` as stay within a quarter of the data, since they are written and read again.
  PartialSums(Planner& plan, const WeightGradient& problem, DType dtype, const Dims& order,
              Index fewest, Index wanted)
      : dw_(problem.dw) {
    const Index affordable = (problem.x.count() + problem.dy.count()) / 4 / dw_.count();
    Dims shares_first{0};
    for (const Index axis : order) shares_first.push_back(axis + 1);
    sums_ =
        plan.temporary(Spec(joined({std::max(fewest, std::min(wanted, affordable))}, dw_.shape()),
                            dtype, Layout::ordered(shares_first)));
  }

  Index shares() const { return sums_.shape()[0]; }
  /// The first share. The others follow it, `stride()` apart.
  Buffer first() const { return sums_.view(dw_.shape(), part_of(sums_.strides(), 1)); }
  Index stride() const { return dw_.count(); }

  /// Adds the steps that give dw.
  void add_up(Planner& plan) const {
    const auto reduce = sums_.dtype() == DType::f64 ? add_reduction<double> : add_reduction<float>;
    reduce(plan, Reduction::sum, sums_, {0}, dw_, 1);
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
