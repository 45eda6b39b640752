// Split-K. Tasks take blocks of a product's result. Only where those are too few is K also cut into
// shares, each with a partial sum of its own. The shares depend on the shape alone.
#pragma once

#include <bit>

#include "runtime/reduction.h"

namespace gradine::gemm {

class SplitK {
 public:
  struct Shares {
    /// These keep each sum within the error bound.
    Index fewest = 1;
    /// These would make enough tasks.
    Index wanted = 1;
    /// The elements of A and B.
    Index operands = 0;
  };

  SplitK() = default;

  /// There are as many shares, up to about those wanted, as stay within a quarter of the operands,
  /// since they are written and read again. They are a power of two, which the usual thread counts
  /// divide. A single share is the result itself. Several are in `dtype`, with their axes in
  /// `order`.
  SplitK(Planner& plan, const Buffer& result, DType dtype, const Dims& order, const Shares& shares)
      : result_(result) {
    const Index affordable = shares.operands / 4 / std::max<Index>(result.count(), 1);
    const auto even = [](Index count) { return std::bit_floor<std::size_t>(count); };
    const auto count =
        std::max<Index>(shares.fewest, std::min(even(shares.wanted * 3 / 2), even(affordable)));
    if (count <= 1) return;
    first_ = Spec(result.shape(), dtype, Layout::ordered(order));
    sums_ = plan.temporary(Spec({count, result.count()}, dtype));
  }

  Index shares() const { return sums_ ? sums_.shape()[0] : 1; }
  /// The first share, which the others follow.
  Buffer first() const { return sums_ ? sums_.view(first_) : result_; }

  /// Adds the steps that give the result.
  void add_up(Planner& plan) const {
    if (!sums_) return;
    const Buffer stack =
        sums_.view(joined({shares()}, first_.shape()), joined({first_.count()}, first_.strides()));
    add_reduction(plan, sums_.dtype(), Reduction::sum, stack, {0}, result_);
  }

 private:
  Buffer result_;
  Spec first_;
  Buffer sums_;
};

}  // namespace gradine::gemm
