// Convolution in groups too narrow for the GEMM, depthwise first of all. Vectors run along the
// channels of several groups, in channels-last data. All three passes are made of:
//
//   lines.h    how the channels lie in vector lanes
//   weights.h  the weights, packed in that order
//   tasks.h    the division of y's bands of rows among threads
//
// The usual 2-D depthwise layers, and dense layers of very few channels, then have:
//
//   stencil.h          the walk over the bands
//   stencil_kernels.h  the microkernels, which convert 16-bit data in registers
//
// Any other layer has:
//
//   sweep.h    the walk over the bands
//   staging.h  a band's rows of 16-bit data, widened
//   rows.h     how a row is cut into register tiles, and where these meet the padding
//   kernels.h  the microkernels, each of which computes a run of tiles (tile-inl.h)
//
// A weight gradient sums over all pixels, so it takes split-K: each share of the bands sums into
// packed weights of its own, and these are added up in order and unpacked into dw. The number of
// shares depends on the shape alone, which keeps the bits the same at any thread count.
#pragma once

#include "ops/conv/cpu/algorithm.h"

namespace gradine {

template <class T>
struct GroupedConv {
  static constexpr bool kConverts = true;
  static constexpr bool kHasOwnParts = true;

  static Support supports(const ConvCall& call);
  static void forward(Planner& plan, const Correlation& problem);
  static void backward_data(Planner& plan, const Correlation& problem);
  static void backward_weights(Planner& plan, const WeightGradient& problem);
};

}  // namespace gradine
