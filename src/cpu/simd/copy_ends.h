#pragma once

#include <cstring>

#include "core/index.h"

namespace gradine {

/// Copies from `kPiece` to `2 * kPiece` elements, as two pieces that may overlap.
template <Index kPiece, class T>
[[gnu::always_inline]] inline void copy_ends(const T* from, T* to, Index count) {
  std::memcpy(to, from, kPiece * sizeof(T));
  std::memcpy(to + count - kPiece, from + count - kPiece, kPiece * sizeof(T));
}

}  // namespace gradine
