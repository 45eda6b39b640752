// Convolution as an implicit GEMM: tables of offsets let the microkernel read the im2col matrix
// straight from a patch of x, so that matrix is never made. It takes every problem, and multiplies
// in the type of x.
#pragma once

#include "ops/conv/cpu/algorithm.h"

namespace gradine {

struct ImplicitGemm {
  static Support supports(const ConvCall&) { return kSupported; }
  static void forward(Planner& plan, const Correlation& problem);
  static void backward_data(Planner& plan, const Correlation& problem);
  static void backward_weights(Planner& plan, const WeightGradient& problem);
};

template <class>
using ImplicitGemmConv = ImplicitGemm;

/// The same on f32 data, which it multiplies as scaled 16-bit integers.
struct Int16Gemm {
  static bool is_preferred(const ConvCall& call);
  static void forward(Planner& plan, const Correlation& problem);
  static void backward_data(Planner& plan, const Correlation& problem);
  static void backward_weights(Planner& plan, const WeightGradient& problem);
};

/// Whether it may multiply in bf16, and Winograd's algorithm in f32 would not be faster.
Support supports_bf16(const Signature& call, const ConvCall& conv);

/// Adds the step of the transposed product, which reads the weights where they lie.
void add_transposed_correlation(Planner& plan, const Correlation& problem);

/// A step that overwrites the marked outputs of y, and those of a few neighbouring groups. `marks`
/// has a byte for each group of each pixel, at its offset in y over a group's channels. The step is
/// not added to the plan.
Step partial_correlation(Planner& plan, const Correlation& problem, const Buffer& marks);

/// The number of boxes that the forward pass cuts y into. It depends on the shape alone.
Index count_boxes(const ConvShape& shape);

}  // namespace gradine
