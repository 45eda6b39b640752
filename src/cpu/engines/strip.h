// Every pass of pooling and resizing is a gather: each target pixel folds a box of source pixels,
// with vectors along channels. Forward, the targets are outputs. Backward, they are inputs.
#pragma once

#include <span>

#include "cpu/simd/stream_prefetcher.h"

namespace gradine {

/// `count` indices on one axis, from `first` on, at a step that is the same for the whole axis.
struct Span {
  Index first = 0;
  Index count = 0;
  /// This axis's factor in the divisor of an average.
  double divisor = 1;
  /// This axis's factor in the weight of each source, for kernels that weigh them.
  const double* weights = nullptr;
};

/// Neighbouring targets in one row. Pixels are numbered within their plane, and each is `channels`
/// contiguous elements.
struct Strip {
  Index channels = 0;
  /// The elements before the planes.
  Index source_plane = 0;
  Index target_plane = 0;
  Index first_target = 0;
  /// The sources. Here `first` counts pixels, so the three add up to a box's first pixel.
  Span depth{};
  Span height{};
  std::span<const Span> widths{};
  /// The pixels between two sources in depth, height and width.
  std::array<Index, 3> steps{};
  /// What the next strip will be the first to touch.
  Runs next_sources{};
  Runs next_targets{};
};

}  // namespace gradine
