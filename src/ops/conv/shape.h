// The sizes of a convolution, and the checks on them.
#pragma once

#include <gradine/ops/conv.h>

#include "ops/common/window.h"

namespace gradine {

enum class ConvPass : std::uint8_t { forward, backward_data, backward_weights };

/// A convolution from x to y. A transposed convolution is described by the convolution whose
/// data gradient it is, so its own input is this one's y.
struct ConvShape {
  int axes = 2;
  Index batch = 0;
  Index groups = 1;
  /// In each group.
  Index in_channels = 0;
  Index out_channels = 0;
  Window window{};

  Index taps() const { return extents(window, &WindowAxis::kernel).product(); }
  Shape x_shape() const;
  Shape y_shape() const;
  /// [G, O/G, I/G, depth, height, width]
  Shape grouped_weights() const;
  bool is_depthwise() const { return groups > 1 && in_channels == 1 && out_channels == 1; }
  double flops() const;
};

/// A shape, and what messages call it.
struct NamedShape {
  std::string_view name;
  Shape shape;
};

ConvShape conv_shape(const NamedShape& x, const NamedShape& w, const ConvOptions& options);
ConvShape conv_shape(const NamedShape& x, const NamedShape& w, const ConvTransposeOptions& options);

}  // namespace gradine
