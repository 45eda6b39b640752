#pragma once

#include "core/index.h"

namespace gradine {

/// The indices from `begin` up to `end`, which is not among them.
struct Range {
  Index begin = 0;
  Index end = 0;

  constexpr Index size() const { return end - begin; }
};

}  // namespace gradine
