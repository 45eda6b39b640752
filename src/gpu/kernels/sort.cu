#include "gpu/kernels/sort.h"

#include "gpu/kernels/kernel-inl.h"

namespace gradine::gpu {

GRADINE_DEVICE void SortRuns::operator()(const Thread& thread, Shared& run) const {
  const Index first = thread.block() * kThreads;
  const auto size = static_cast<int>(std::min(count - first, Index{kThreads}));
  if (thread.index() < size) run[thread.index()] = items[thread.global()];
  thread.barrier();
  if (thread.index() >= size) return;
  const KeyedRow own = run[thread.index()];
  int place = 0;
  for (int i = 0; i < size; ++i) place += run[i].before(own) ? 1 : 0;
  items[first + place] = own;
}

GRADINE_DEVICE void MergeRuns::operator()(const Thread& thread) const {
  const Index position = thread.global();
  if (position >= count) return;
  const KeyedRow own = from[position];
  const Index other = (position & -length) ^ length;
  const Index after = first_where(other, std::min(other + length, count),
                                  [&](Index i) { return own.before(from[i]); });
  to[(position & ~length) + (after - other)] = own;
}

KernelTable sort_kernels() { return kernels<SortRuns, MergeRuns>(); }

}  // namespace gradine::gpu
