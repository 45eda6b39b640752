// The processor cannot foresee the jump from one box to the next, so it is told.
#pragma once

#include "core/index.h"

namespace gradine::roi {

inline void prefetch(const void* data, Index bytes) {
  for (Index byte = 0; byte < bytes; byte += kCacheLine) {
    __builtin_prefetch(static_cast<const std::byte*>(data) + byte);
    asm volatile("");  // GCC deletes a loop that does nothing but prefetch.
  }
}

/// Memory to fetch a piece at a time, so that waiting for it overlaps with arithmetic.
struct Lookahead {
  const std::byte* data = nullptr;
  Index stride = 0;
  Index bytes = 0;

  void next() {
    prefetch(data, bytes);
    data += stride;
  }
};

}  // namespace gradine::roi
