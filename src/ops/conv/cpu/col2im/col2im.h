// Convolutions whose result has fewer channels than a vector has lanes, such as the gradient of an
// RGB image. The GEMM's columns are taps by those channels, so its vectors are full: it gives all
// that one pixel contributes, which col2im then adds to the pixels that the taps reach. It has no
// weight gradient.
#pragma once

#include "ops/conv/cpu/algorithm.h"

namespace gradine {

template <class T>
struct Col2imConv {
  static Support supports(const ConvCall& call);
  static bool is_preferred(const ConvCall& call);
  static void forward(Planner& plan, const Correlation& problem);
  static void backward_data(Planner& plan, const Correlation& problem);
};

}  // namespace gradine
