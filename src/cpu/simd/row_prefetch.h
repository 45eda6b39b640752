// Prefetches for a microkernel that goes down the rows of a matrix. The processor's own prefetcher
// falls behind where rows take turns, or where there is much arithmetic between the loads.
#pragma once

#include "core/cache.h"

namespace gradine {

/// At a core's share of memory's speed, this many bytes arrive in about memory's latency.
inline constexpr Index kPrefetchBytes = 2048;

/// The offset from an element to the one below it that is worth prefetching.
template <class S>
Index prefetch_distance(Index columns, Index stride) {
  return ceil_div(kPrefetchBytes, std::max<Index>(columns, 1) * Index{sizeof(S)}) * stride;
}

/// The element may lie beyond the tensor's end.
template <class S>
[[gnu::always_inline]] inline void prefetch_element(const void* data, Index offset) {
  prefetch(reinterpret_cast<std::uintptr_t>(data) + offset * sizeof(S));
}

}  // namespace gradine
