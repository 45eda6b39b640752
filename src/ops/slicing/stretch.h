#pragma once

#include <array>

#include "core/index.h"

namespace gradine::slicing {

/// A margin or the middle of a padded axis. Element `first + i` is `first_source + i * step` of x.
struct PadSegment {
  Index first;
  Index count;
  Index first_source;
  Index step;
};

using Stretches = std::array<PadSegment, 3>;

}  // namespace gradine::slicing
