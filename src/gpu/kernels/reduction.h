// One pass of the reduction engine on a GPU.
#pragma once

#include "gpu/kernels/kernel.h"
#include "runtime/reduction_kind.h"

namespace gradine::gpu {

/// The terms of each result are cut into parts, each of which `sharers` threads join in a tree.
struct ReductionPass {
  /// The loops over the axes that are kept, with strides in x and in y.
  Nest<2> results{};
  /// The loops over the axes that are reduced, with strides in x.
  Nest<1> terms{};
  Reduction kind = Reduction::sum;
  /// True if neighbouring terms are neighbours in memory, and false if results are.
  bool along_terms = false;
  /// The threads that share a part of a result are 2 to this power.
  int sharer_bits = 0;
  Divisor parts{};
  Index part_terms = 0;
  /// The stride in y from one part's result to the next part's.
  Index part_stride = 0;

  constexpr bool is_sum() const { return kind == Reduction::sum; }
  /// A minimum is the negated maximum of the negated terms.
  constexpr int sign() const { return kind == Reduction::min ? -1 : 1; }

  constexpr Index blocks() const {
    return ceil_div(results.count, kThreads >> sharer_bits) * parts.value();
  }
};

template <class T>
struct Reduce {
  static constexpr bool kBatches = true;
  using Shared = std::array<T, kThreads>;

  ReductionPass pass;
  Reals<T> x;
  Reals<T> y;
  T divisor;

  GRADINE_DEVICE void operator()(const Thread& thread, Shared& shared) const;
};

}  // namespace gradine::gpu
