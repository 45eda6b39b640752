// Winograd's minimal filtering, for square kernels at stride 1. It takes 36 multiplications where
// the direct algorithm takes 144 (3 x 3 and 4 x 4 kernels) or 100 (2 x 2 and 5 x 5). A 3 x 3 kernel
// at stride 2 is four phases at stride 1, which take 81 in place of 144.
#pragma once

#include "ops/conv/cpu/algorithm.h"

namespace gradine {

template <class T>
struct WinogradConv {
  static constexpr bool kHasOwnParts = true;

  static Support supports(const ConvCall& call);
  static bool is_preferred(const ConvCall& call);
  static void forward(Planner& plan, const Correlation& problem);
  static void backward_data(Planner& plan, const Correlation& problem);
  static void backward_weights(Planner& plan, const WeightGradient& problem);
};

/// Its work, transforms included, as a share of the direct algorithm's multiply-adds.
double winograd_share(ConvShape shape, ConvPass pass);

}  // namespace gradine
