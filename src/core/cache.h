// Moving data that does not fit the caches. None of this bears on a result.
#pragma once

#include <cstddef>

#include "core/index.h"

#ifdef __SSE2__
#include <emmintrin.h>
#endif

namespace gradine {

/// The bytes from the start of its cache line to this address.
inline Index past_line(const void* address) {
  return static_cast<Index>(reinterpret_cast<std::uintptr_t>(address) % kCacheLine);
}

/// The nearest cache that a line is fetched to. One that is not due soon would only crowd L1. The
/// values are those of `__builtin_prefetch`.
enum class Level : std::uint8_t { l1 = 3, l2 = 2 };

/// Asks for a cache line. The address need not be valid, so it is no pointer.
template <Level kLevel = Level::l1>
void prefetch(std::uintptr_t address) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  __builtin_prefetch(reinterpret_cast<const void*>(address), 0, static_cast<int>(kLevel));
  asm volatile("" : :);  // GCC deletes a call or a loop that does nothing but prefetch.
}

inline void prefetch(const void* line) { prefetch(reinterpret_cast<std::uintptr_t>(line)); }

/// Asks for the lines that hold these bytes.
inline void prefetch(const void* data, Index bytes) {
  for (Index byte = -past_line(data); byte < bytes; byte += kCacheLine) {
    prefetch(reinterpret_cast<std::uintptr_t>(data) + byte);
  }
}

/// True if a pass that reads and writes this many bytes in all should stream its output straight
/// to memory, since the caches would not keep it. Servers have about 4 MiB of L2 and L3 a core, and
/// a few cores get more than their share. The sizes that a system reports are those of the whole
/// socket.
inline bool outgrows_cache(Index bytes, int threads) {
  constexpr Index kShare = Index{4} << 20;
  return bytes > kShare * std::max(threads, 5);
}

/// True if it pays to stream a few lines in turn to several rows this many bytes apart. At a
/// multiple of 1 KB, a Zen 3 streams such lines at as little as a third of its speed.
inline bool streams_across(Index pitch) {
  constexpr Index kSlowPitch = 1024;
  return pitch % kSlowPitch != 0;
}

/// True on Intel's cores, where the loads that miss L1 and the streamed stores all wait for the
/// same dozen buffers. There the GEMM, which lives on loads from L2, loses a fifth by streaming,
/// and gains by asking for its scattered loads early.
inline bool has_few_line_buffers() {
#ifdef __x86_64__
  return __builtin_cpu_is("intel");
#else
  return false;
#endif
}

/// Shows other threads what this one has streamed.
inline void finish_streams() {
#ifdef __SSE2__
  _mm_sfence();
#endif
}

}  // namespace gradine
