// Convolution in groups too narrow for the GEMM, depthwise first of all. Vectors run along the
// channels of several groups, straight from the caller's memory: see grouped_kernels.h.
#pragma once

#include "ops/conv/cpu/algorithm.h"

namespace gradine {

template <class T>
struct GroupedConv {
  static constexpr bool kConverts = true;

  static Support supports(const ConvCall& call);
  static void forward(Planner& plan, const Correlation& problem);
  static void backward_data(Planner& plan, const Correlation& problem);
  static void backward_weights(Planner& plan, const WeightGradient& problem);
};

}  // namespace gradine
