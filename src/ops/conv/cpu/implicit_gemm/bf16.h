// The direct algorithm on bf16 data, with two terms of a sum in each element of the GEMM. They are
// neighbouring channels, or in a weight gradient the same pixel of two images.
#pragma once

#include "ops/conv/cpu/algorithm.h"

namespace gradine {

/// Its data is bf16. A result is bf16 or f32, and the bias is f32.
struct Bf16DotConv {
  static Support supports(const Signature& call, const ConvCall& conv);
  static void forward(Planner& plan, const Correlation& problem);
  static void backward_data(Planner& plan, const Correlation& problem);
  static void backward_weights(Planner& plan, const WeightGradient& problem);
};

}  // namespace gradine
