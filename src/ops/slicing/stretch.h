#pragma once

#include <array>

#include "core/index.h"

namespace gradine::slicing {

/// A stretch of a padded axis whose sources lie at one step: a margin, or the middle.
struct PadSegment {
  Index first;
  Index count;
  Index first_source;
  Index step;
};

using Stretches = std::array<PadSegment, 3>;

}  // namespace gradine::slicing
