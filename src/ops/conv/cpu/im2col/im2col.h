// Convolution of few pixels by large weights, as at the end of a network at a small batch. Packing
// or transforming such weights would take as long as multiplying by them. So they stay where they
// are, as the A or the C of the GEMM, and its B is the im2col matrix of the few inputs.
#pragma once

#include "ops/conv/cpu/implicit_gemm/implicit_gemm.h"

namespace gradine {

void add_im2col_gradient(Planner& plan, const WeightGradient& problem);

template <class T>
struct Im2colConv {
  static Support supports(const ConvCall& call);
  static bool is_preferred(const ConvCall& call);
  static constexpr auto forward = add_transposed_correlation;
  static void backward_data(Planner& plan, const Correlation& problem) {
    for (const Correlation& phase : phases_of(problem)) forward(plan, phase);
  }
  static constexpr auto backward_weights = add_im2col_gradient;
};

}  // namespace gradine
