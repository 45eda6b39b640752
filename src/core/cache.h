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

/// Asks for a cache line. The address need not be valid, so it is no pointer.
inline void prefetch(std::uintptr_t address) {
  __builtin_prefetch(reinterpret_cast<const void*>(address));  // NOLINT(performance-no-int-to-ptr)
}

/// The same for a line that is not due soon, and would only crowd L1 until then.
inline void prefetch_to_l2(std::uintptr_t address) {
  constexpr int kToL2 = 2;
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  __builtin_prefetch(reinterpret_cast<const void*>(address), 0, kToL2);
}

/// Asks for the lines that hold these bytes.
inline void prefetch(const void* data, Index bytes) {
  for (Index byte = -past_line(data); byte < bytes; byte += kCacheLine) {
    __builtin_prefetch(static_cast<const std::byte*>(data) + byte);
    asm volatile("");  // GCC deletes a loop that does nothing but prefetch.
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
