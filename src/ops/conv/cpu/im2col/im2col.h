// Convolution of few pixels by large weights, as at the end of a network at a small batch. Packing
// or transforming such weights would take as long as multiplying by them. So they stay where they
// are, and the few inputs go through im2col, a block at a time.
#pragma once

#include "ops/conv/cpu/algorithm.h"

namespace gradine {

template <class T>
struct Im2colConv {
  static Support supports(const ConvCall& call);
  static bool is_preferred(const ConvCall& call);
  static void forward(Planner& plan, const Correlation& problem);
  static void backward_data(Planner& plan, const Correlation& problem);
  static void backward_weights(Planner& plan, const WeightGradient& problem);
};

/// The taps that one product takes, so that it walks the weights in the order of memory: all of
/// them in `oihw`, and one in `ohwi`.
inline Index taps_a_product(const Spec& w) {
  return w.strides()[2] == 1 ? 1 : std::max<Index>(part_of(w.shape(), 3).product(), 1);
}

}  // namespace gradine
