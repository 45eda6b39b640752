// Direct convolution on the shared GEMM. It takes every problem.
#pragma once

#include "ops/conv/algorithm.h"

namespace gradine {

template <class T>
struct DirectConv {
  static std::string_view declines(const ConvShape&, ConvPass, Precision) { return {}; }
  static void forward(Planner& plan, const Correlation& problem);
  static void backward_data(Planner& plan, const Correlation& problem);
  static void backward_weights(Planner& plan, const WeightGradient& problem);
};

/// The width of even blocks of `columns`, in whole panels and at most `widest`.
inline Index even_panels(Index columns, Index widest, Index panel) {
  return even_part(ceil_div(columns, panel), widest / panel) * panel;
}

/// How many groups one task takes, so that a patch's pixels are a few cache lines long.
inline Index groups_a_task(Index groups, Index channels) {
  constexpr Index kChannels = 128;
  return even_part(groups, kChannels / channels);
}

}  // namespace gradine
