#include "gpu/engines/reduction.h"

#include "gpu/engines/launch.h"
#include "gpu/kernels/reduction.h"
#include "runtime/broadcast.h"

namespace gradine::gpu {
namespace {

/// A thread should have this many terms before more threads share a result.
constexpr Index kThreadTerms = 16;

/// `y` has the rank of `x`, with extents of 1 on the axes to reduce.
ReductionPass loops_of(const Spec& x, const Spec& y) {
  ReductionPass pass;
  const Dims order = memory_order(x);
  for (int position = x.rank() - 1; position >= 0; --position) {
    const Index axis = order[position];
    if (y.shape()[axis] == x.shape()[axis]) {
      pass.results.wrap(x.shape()[axis], {x.strides()[axis], y.strides()[axis]});
    } else {
      pass.along_terms = pass.along_terms || pass.results.count == 1;
      pass.terms.wrap(x.shape()[axis], {x.strides()[axis]});
    }
  }
  return pass;
}

/// Spreads the terms over threads, and then over blocks, until there is enough work for a GPU.
void spread_terms(ReductionPass& pass, bool may_cut) {
  const Index terms = pass.terms.count;
  const auto wants_more = [&](Index sharers) {
    // A warp's lanes must read neighbouring addresses, whether those are terms or results.
    if (pass.along_terms && sharers < std::min<Index>(terms, kLanes)) return true;
    if (!pass.along_terms && kThreads / sharers / 2 < std::min<Index>(pass.results.count, kLanes))
      return false;
    return sharers < kThreads && sharers * kThreadTerms < terms;
  };
  while (wants_more(Index{1} << pass.sharer_bits)) ++pass.sharer_bits;

  const Index parts = may_cut ? ceil_div(kBusyBlocks, pass.blocks()) : 1;
  const Index least = 2 * kThreadTerms << pass.sharer_bits;
  pass.part_terms = round_up(std::max(ceil_div(terms, parts), least), kLanes);
  pass.parts = ceil_div(terms, pass.part_terms);
}

template <class T>
void add_passes(Planner& plan, Reduction kind, const Buffer& x, const Buffer& y, double divisor) {
  const auto add = [&](ReductionPass pass, const Buffer& from, const Buffer& to, double by) {
    pass.kind = kind;
    launch(plan, pass.blocks(), [=](const Run& run) {
      return Reduce<T>{pass, reals<T>(run, from), reals<T>(run, to), static_cast<T>(by)};
    });
  };
  ReductionPass first = loops_of(x, y);
  spread_terms(first, true);
  if (first.parts.value() == 1) return add(first, x, y, divisor);

  // The partial results are stored as [parts, results], with the results in the memory order of x.
  const Spec set(y.shape(), dtype_of<T>(), Layout::ordered(memory_order(x)));
  const Buffer sets = plan.temporary(Spec({first.parts.value(), y.count()}, dtype_of<T>()));
  first.results = loops_of(x, set).results;
  first.part_stride = y.count();
  add(first, x, sets, 1);

  ReductionPass second = loops_of(set, y);
  second.terms.wrap(first.parts.value(), {y.count()});
  spread_terms(second, false);
  add(second, sets, y, divisor);
}

}  // namespace

template <class T>
void add_reduction(Planner& plan, Reduction kind, const Buffer& x, const Dims& axes,
                   const Buffer& y, double divisor) {
  if (y.count() == 0) return;
  Shape kept = x.shape();
  for (const Index axis : axes) kept[axis] = 1;
  const Buffer source = readable<T>(plan, x);
  const Buffer result = plan.staging_buffer(y, stored_type<T>(y), plain_layout(y));
  add_passes<T>(plan, kind, source, with_unit_axes(plan, result, kept), divisor);
  plan.copy(result, y);
}

template void add_reduction<float>(Planner&, Reduction, const Buffer&, const Dims&, const Buffer&,
                                   double);
template void add_reduction<double>(Planner&, Reduction, const Buffer&, const Dims&, const Buffer&,
                                    double);

}  // namespace gradine::gpu
