// Prefetches, and when to use non-temporal stores. None of this bears on a result.
#pragma once

#include <cstddef>

#include "core/index.h"

namespace gradine {

/// The address's offset in its cache line.
inline Index past_line(const void* address) {
  return static_cast<Index>(reinterpret_cast<std::uintptr_t>(address) % kCacheLine);
}

template <class T>
inline constexpr Index kLineElements = kCacheLine / sizeof(T);

/// Rows that lie an odd number of cache lines apart spread over all of the cache's sets.
template <class T>
Index odd_lines(Index elements) {
  return (ceil_div(elements, kLineElements<T>) | 1) * kLineElements<T>;
}

/// The cache that a prefetch fills. A line that is not needed soon would only crowd L1. The values
/// are those of `__builtin_prefetch`.
enum class Level : std::uint8_t { l1 = 3, l2 = 2 };

/// The address need not be valid, which is why it is an integer.
template <Level kLevel = Level::l1>
void prefetch(std::uintptr_t address) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  __builtin_prefetch(reinterpret_cast<const void*>(address), 0, static_cast<int>(kLevel));
  asm volatile("" : :);  // GCC deletes a call or a loop that does nothing but prefetch.
}

inline void prefetch(const void* line) { prefetch(reinterpret_cast<std::uintptr_t>(line)); }

/// Prefetches every line that holds one of these bytes.
inline void prefetch(const void* data, Index bytes) {
  for (Index byte = -past_line(data); byte < bytes; byte += kCacheLine) {
    prefetch(reinterpret_cast<std::uintptr_t>(data) + byte);
  }
}

/// True if a pass that reads and writes this many bytes in all should use non-temporal stores,
/// since the caches would not keep its output. Servers have about 4 MiB of L2 and L3 a core, and a
/// few cores get more than their share. The sizes that a system reports are no guide, being those
/// of the whole socket.
inline bool outgrows_cache(Index bytes, int threads) {
  constexpr Index kShare = Index{4} << 20;
  return bytes > kShare * std::max(threads, 5);
}

/// True if non-temporal stores are fast when they go in turn to several rows `pitch` bytes apart.
/// At a multiple of 1 KB, a Zen 3 drops to as little as a third of its speed.
inline bool streams_across(Index pitch) {
  constexpr Index kSlowPitch = 1024;
  return pitch % kSlowPitch != 0;
}

}  // namespace gradine
