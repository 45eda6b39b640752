// Convolution and transposed convolution over one, two or three spatial axes.
//
// Data is [N, C, spatial...]. A convolution's weights are [O, I/G, kernel...] or
// [G, O/G, I/G, kernel...], and a transposed one's are [I, O/G, kernel...] or
// [G, I/G, O/G, kernel...]. The bias is [O], or `{}` for none.
#pragma once

#include <gradine/output.h>
#include <gradine/padding.h>
#include <gradine/var.h>

namespace gradine {

/// out = floor((in + begin + end - ((kernel - 1)·dilation + 1)) / stride) + 1
struct GRADINE_API ConvOptions {
  Ints stride = 1;
  Padding padding{};
  /// 1 is dense.
  Ints dilation = 1;
  /// It may stay 1 where the weights have an axis for the groups.
  std::int64_t groups = 1;
};

/// out = (in - 1)·stride - begin - end + (kernel - 1)·dilation + 1 + output_padding.
/// With `Padding::same()`, out = in·stride.
struct GRADINE_API ConvTransposeOptions {
  Ints stride = 1;
  Padding padding{};
  Ints dilation = 1;
  std::int64_t groups = 1;
  /// Less than the stride or the dilation.
  Ints output_padding = 0;
};

namespace ops {

/// Those that were not asked for are `Tensor()`.
struct WeightGradients {
  Tensor dw;
  Tensor dbias;
};

/// Cross-correlates `x` with `w`, with zeros for padding, and adds the bias.
GRADINE_API Tensor conv(const Tensor& x, const Tensor& w, const Tensor& bias, const Output& y = {},
                        const ConvOptions& options = {}, const Context& context = {});
/// The gradient of `x`. `dx` needs a shape, since several inputs give the same output extents.
GRADINE_API Tensor conv_backward_data(const Tensor& dy, const Tensor& w, const Output& dx,
                                      const ConvOptions& options = {}, const Context& context = {});
/// The gradients of the weights and the bias, of which either may be `{}`. `dw` needs a shape. From
/// 16-bit data, the library makes f32 ones.
GRADINE_API WeightGradients conv_backward_weights(const Tensor& x, const Tensor& dy,
                                                  const Output& dw, const Output& dbias = {},
                                                  const ConvOptions& options = {},
                                                  const Context& context = {});

/// The adjoint of `conv` in its input, plus the bias.
GRADINE_API Tensor conv_transpose(const Tensor& x, const Tensor& w, const Tensor& bias,
                                  const Output& y = {}, const ConvTransposeOptions& options = {},
                                  const Context& context = {});
/// As `conv_backward_data`.
GRADINE_API Tensor conv_transpose_backward_data(const Tensor& dy, const Tensor& w, const Output& dx,
                                                const ConvTransposeOptions& options = {},
                                                const Context& context = {});
/// As `conv_backward_weights`.
GRADINE_API WeightGradients conv_transpose_backward_weights(
    const Tensor& x, const Tensor& dy, const Output& dw, const Output& dbias = {},
    const ConvTransposeOptions& options = {}, const Context& context = {});

}  // namespace ops

/// As the kernels of these names. Results are stored channels-last, in which the CPU computes.
GRADINE_API Var conv(const Var& x, const Var& w, const Var& bias = {},
                     const ConvOptions& options = {});
GRADINE_API Var conv_transpose(const Var& x, const Var& w, const Var& bias = {},
                               const ConvTransposeOptions& options = {});

}  // namespace gradine
