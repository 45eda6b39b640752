#pragma once

#include "core/index.h"
#include "runtime/isa.h"

namespace gradine {

/// Each pixel has a row of terms, in runs that are added to the canvas at `pixels[i] + runs[r]`.
/// Both are read, and the canvas is written, up to a vector beyond a run's end.
template <class T>
struct Col2im {
  const T* terms;
  Index terms_stride;
  std::span<const Index> pixels;
  std::span<const Index> runs;
  Index run_length;
  T* canvas;
};

template <class T>
struct Col2imKernels {
  /// Adds the pixels in their order.
  void (*add)(const Col2im<T>& col2im);

  static const Col2imKernels& get(Isa isa);
};

}  // namespace gradine
