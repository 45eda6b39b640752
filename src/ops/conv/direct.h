// Direct convolution on the shared GEMM, computed channels-last.
#pragma once

#include "ops/conv/shape.h"

namespace gradine {

/// The passes. Buffers may have any type and layout, and results may accumulate. `depthwise`
/// runs vectors along the groups, which must then have one channel each.
template <class T>
struct DirectConv {
  Planner& plan;
  ConvShape shape;
  bool depthwise = false;

  void forward(const Buffer& x, const Buffer& w, const Buffer& bias, const Buffer& y) const;
  /// `bias` is added to the result, for transposed convolution.
  void backward_data(const Buffer& dy, const Buffer& w, const Buffer& bias, const Buffer& dx) const;
  void backward_weights(const Buffer& x, const Buffer& dy, const Buffer& dw) const;

 private:
  Layout channels_last() const { return Layout::channels_last(shape.axes + 2); }
  /// A channels-last buffer seen as [N, C, depth, height, width].
  Buffer in_three_axes(const Buffer& data) const {
    return data.view(Spec(with_three_spatial_axes(data.shape(), shape.axes), data.dtype(),
                          Layout::channels_last(2 + kSpatialAxes)));
  }
  /// Weights seen as [G, O/G, I/G, depth, height, width].
  Buffer grouped(const Buffer& w) const;
};

/// Tasks that a large problem is cut into at least, if its shape allows.
inline constexpr Index kConvTasks = 64;

/// The width of even blocks of `columns`, in whole panels and at most `widest`.
inline Index even_panels(Index columns, Index widest, Index panel) {
  return even_part(ceil_div(columns, panel), widest / panel) * panel;
}

/// How many groups one task takes, so that a patch's pixels are a few cache lines long. In a
/// depthwise problem it is whole panels.
inline Index groups_a_task(Index groups, Index channels, bool depthwise, Index panel) {
  constexpr Index kChannels = 128;
  if (!depthwise) return even_part(groups, kChannels / channels);
  return std::min(groups, even_panels(groups, kChannels, panel));
}

}  // namespace gradine
