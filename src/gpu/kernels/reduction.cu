#include "gpu/kernels/reduction.h"

#include "gpu/kernels/batched-inl.h"

namespace gradine::gpu {
namespace {

/// Joins the terms `first`, `first + step`... below `end`, with a float4 of loads in flight.
template <class T>
GRADINE_DEVICE T join_terms(const Reduce<T>& kernel, Index origin, Index first, Index end,
                            Index step) {
  const ReductionPass& pass = kernel.pass;
  return with_elements(kernel.x, [&](const auto* x) {
    const T nothing = pass.is_sum() ? 0 : -kInfinity<T>;
    T most = nothing;
    Sum<T> sum;
    for (Index term = first; term < end; term += kFloat4Size * step) {
      Float4<T> vector;
      for (int i = 0; i < kFloat4Size; ++i) {
        const Index own = term + i * step;
        vector[i] =
            own < end ? pass.sign() * widen(x[origin + pass.terms.offsets(own)[0]]) : nothing;
      }
      if (pass.is_sum()) {
        sum.add((vector[0] + vector[1]) + (vector[2] + vector[3]));
      } else {
        for (const T value : vector) most = Greatest()(most, value);
      }
    }
    return pass.is_sum() ? sum.value() : most;
  });
}

}  // namespace

template <class T>
GRADINE_DEVICE void Reduce<T>::operator()(const Thread& thread, Shared& shared) const {
  const int sharers = 1 << pass.sharer_bits;
  const int results = kThreads >> pass.sharer_bits;
  const int own = thread.index();
  const int sharer = pass.along_terms ? own % sharers : own / results;
  Index group = thread.block();
  const Index part = pass.parts.peel(group);
  const Index result = group * results + (pass.along_terms ? own / sharers : own % results);
  const bool exists = result < pass.results.count;

  const auto offsets = pass.results.offsets(exists ? result : 0);
  const Index first = part * pass.part_terms;
  const Index end = exists ? std::min(first + pass.part_terms, pass.terms.count) : 0;
  T value = join_terms(*this, offsets[0], first + sharer, end, sharers);

  const int apart = pass.along_terms ? 1 : results;
  for (int gap = sharers / 2; gap > 0; gap /= 2) {
    if (sharer >= gap && sharer < 2 * gap) shared[own] = value;
    thread.barrier();
    if (sharer >= gap) continue;
    const T other = shared[own + gap * apart];
    value = pass.is_sum() ? value + other : Greatest()(value, other);
  }
  if (exists && sharer == 0)
    store(y, offsets[1] + part * pass.part_stride, pass.sign() * value / divisor);
}

KernelTable reduction_kernels() { return kernels_and_batches<Reduce<float>, Reduce<double>>(); }

}  // namespace gradine::gpu
