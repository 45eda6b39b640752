// Softmax and cross-entropy on a GPU. A team takes a line, whose later passes read from the cache.
#pragma once

#include "gpu/kernels/element_fault.h"
#include "gpu/kernels/teams.h"

namespace gradine::gpu {

template <class T>
struct Softmax {
  using Shared = TeamScratch<T>;

  Lines lines;
  bool logarithm;
  Reals<T> x;
  Reals<T> y;

  GRADINE_DEVICE void operator()(const Thread& thread, Shared& scratch) const;
};

template <class T>
struct SoftmaxGradient {
  using Shared = TeamScratch<T>;

  Lines lines;
  bool logarithm;
  Reals<T> y;
  Reals<T> dy;
  Reals<T> dx;

  GRADINE_DEVICE void operator()(const Thread& thread, Shared& scratch) const;
};

/// A thread for each label, in row-major order.
struct CheckLabels {
  using Shared = std::array<double, kWarps>;

  const Index* labels;
  Index count;
  Index classes;
  Index ignored;
  ElementFault bad_label;
  /// Of each class, or null for 1.
  const double* weight;
  /// For each block, the weight of the labels that are not ignored. It may be null.
  double* counted;

  GRADINE_DEVICE void operator()(const Thread& thread, Shared& scratch) const;
};

/// What both passes of the cross-entropy take. There is a label for each line.
template <class T>
struct Classified {
  Lines lines;
  Reals<T> logits;
  const Index* labels;
  /// Of each class. It may be left out.
  Reals<T> weight;
  Index ignored;
  T smoothing;
  /// Null unless the loss is a mean.
  const double* divisor;
};

/// Each line's share of the loss.
template <class T>
struct CrossEntropy {
  using Shared = TeamScratch<T>;

  Classified<T> problem;
  Reals<T> losses;

  GRADINE_DEVICE void operator()(const Thread& thread, Shared& scratch) const;
};

template <class T>
struct CrossEntropyGradient {
  using Shared = TeamScratch<T>;

  Classified<T> problem;
  /// If so, `dloss` is one value for all lines.
  bool reduced;
  Reals<T> dloss;
  Reals<T> dlogits;

  GRADINE_DEVICE void operator()(const Thread& thread, Shared& scratch) const;
};

}  // namespace gradine::gpu
