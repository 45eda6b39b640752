// Convolution of few pixels by large weights, as at the end of a network at a small batch. Packing
// or transforming such weights would take as long as multiplying by them. So they stay where they
// are, as the A or the C of the GEMM, and its B is the im2col matrix of the few inputs. In a
// data gradient they are its B, and its C is the im2col matrix of dx, which col2im then adds up.
#pragma once

#include "ops/conv/cpu/implicit_gemm/implicit_gemm.h"

namespace gradine {

template <class T>
struct Im2colConv {
  static Support supports(const ConvCall& call);
  static bool is_preferred(const ConvCall& call);
  static constexpr auto forward = add_transposed_correlation;
  static void backward_data(Planner& plan, const Correlation& problem);
  static void backward_weights(Planner& plan, const WeightGradient& problem);
};

}  // namespace gradine
