// Convolution as an implicit GEMM: tables of offsets let the microkernel read the im2col matrix
// straight from a patch of x, so that matrix is never made. It takes every problem.
#pragma once

#include "ops/conv/cpu/algorithm.h"

namespace gradine {

/// Over `Bf16Pair`, the weight gradient's x and dy are the first halves of bf16 batches.
template <class T>
struct ImplicitGemmConv {
  static Support supports(const ConvCall&) { return kSupported; }
  static void forward(Planner& plan, const Correlation& problem);
  static void backward_data(Planner& plan, const Correlation& problem);
  static void backward_weights(Planner& plan, const WeightGradient& problem);
};

/// Adds the steps of several correlations. They run in turn, so they share workers' scratch.
/// Weights may be packed already. Over `Bf16Pair` they must be, and y is bf16 or f32.
template <class T>
void add_correlations(Planner& plan, const std::vector<Correlation>& problems);

/// Overwrites the boxes of y that hold a marked output. `marks` has a byte for each group of each
/// pixel, in the order of y, which is dense. Null marks all.
using PartialCorrelation = std::function<void(const Run&, const std::uint8_t* marks)>;

/// Adds no step, so it takes no time unless it is called.
template <class T>
PartialCorrelation plan_partial_correlation(Planner& plan, const Correlation& problem);

/// Enough pixels in a box to pay for streaming the weights past them, and few enough that a depth
/// block of them (200 x 256 floats) stays in L2. It holds 14 x 14 and four 7 x 7 images whole.
inline constexpr Index kBoxPixels = 200;
/// A block of channels in both directions (256 x 256 floats) stays in L2 as well.
inline constexpr Index kBlockChannels = 256;

/// The boxes of outputs in the forward pass. They go by the shape alone.
Index count_boxes(const ConvShape& shape);

/// How many groups one task takes, so that a patch's pixels are a few cache lines long.
inline Index groups_a_task(Index groups, Index channels) {
  constexpr Index kChannels = 128;
  return even_part(groups, kChannels / channels);
}

}  // namespace gradine
