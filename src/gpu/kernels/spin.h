#pragma once

#include "gpu/kernels/kernel.h"

namespace gradine::gpu {

/// Multiply-adds that touch no memory, to measure a GPU's peak in f32.
struct Spin {
  static constexpr Index kBlocks = 16 * kBusyBlocks;
  /// Independent sums hide the latency of each.
  static constexpr int kChains = 8;
  static constexpr int kRounds = 1024;
  static constexpr double kFlops = 2.0 * kBlocks * kThreads * kChains * kRounds;

  /// It is never written, but the compiler cannot know.
  float* sink;

  GRADINE_DEVICE void operator()(const Thread& thread) const;
};

}  // namespace gradine::gpu
