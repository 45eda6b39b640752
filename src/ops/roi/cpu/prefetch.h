// The processor cannot foresee the jump from one box to the next, so it is told.
#pragma once

#include "core/cache.h"

namespace gradine::roi {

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
