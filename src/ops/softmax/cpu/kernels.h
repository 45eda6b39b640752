#pragma once

#include "core/index.h"
#include "runtime/isa.h"

namespace gradine::softmaxes {

/// Some lines along the axis of a softmax. If `stride` is 1, each is contiguous and they follow
/// each other. Otherwise they lie side by side, and vectors run across them.
struct Lines {
  static constexpr Index kMost = 256;

  /// From 1 to `kMost`.
  Index count;
  /// Elements in a line, at least one, and the step between them.
  Index size;
  Index stride;

  Index offset(Index line, Index element) const {
    return stride == 1 ? line * size + element : element * stride + line;
  }
};

/// No output may overlap an input.
template <class T>
struct Kernels {
  /// y = softmax(x)·weight - floor·weight, with a weight for each line. Null weights are 1.
  void (*softmax)(Lines lines, const T* x, const T* weights, T floor, T* y);
  void (*log_softmax)(Lines lines, const T* x, T* y);
  void (*softmax_backward)(Lines lines, const T* y, const T* dy, T* dx);
  void (*log_softmax_backward)(Lines lines, const T* y, const T* dy, T* dx);

  /// For each line, its maximum and log Σ exp(x - maximum).
  void (*log_sums)(Lines lines, const T* x, T* maxima, T* logs);
  /// For each line, the mean of maximum - x.
  void (*mean_gaps)(Lines lines, const T* x, const T* maxima, T* gaps);

  static const Kernels& get(Isa isa);
};

}  // namespace gradine::softmaxes
