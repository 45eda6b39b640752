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
  /// Weights without blocks, seen in that shape.
  Buffer in_groups(const Buffer& w) const;
  bool is_empty() const { return x_shape().product() == 0 || y_shape().product() == 0; }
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

/// A transposed convolution is a convolution with x and y exchanged. So a call of any of the six
/// operators is one of three passes of a convolution.
struct ConvProblem {
  /// Checks the shapes and the options.
  explicit ConvProblem(const Signature& signature);

  /// Of the forward operator's result, and so of dy.
  Shape result_shape() const { return transposed ? shape.x_shape() : shape.y_shape(); }
  /// For a weight gradient, which input is the convolution's x, and which its dy.
  std::size_t x_input() const { return transposed ? 1 : 0; }
  std::size_t dy_input() const { return 1 - x_input(); }

  const Signature& call;
  bool transposed;
  ConvPass pass;
  /// It is empty if only the bias gradient is asked for.
  ConvShape shape;
};

}  // namespace gradine
