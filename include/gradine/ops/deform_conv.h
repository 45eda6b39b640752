// Deformable convolution, v1 (without a mask) and v2 (with one), as torchvision defines it.
//
// | Tensor  | Shape                   |                                                        |
// |---------|-------------------------|--------------------------------------------------------|
// | x       | [N, C, H, W]            |                                                        |
// | offsets | [N, D·KH·KW·2, OH, OW]  | for each of D offset groups and each tap: down, across |
// | mask    | [N, D·KH·KW, OH, OW]    | optional; it scales each sample                        |
// | w       | [O, C / G, KH, KW]      | G groups                                               |
// | bias    | [O]                     | optional                                               |
// | y       | [N, O, OH, OW]          |                                                        |
//
// G and D follow from the shapes. Samples are bilinear, and zeros surround the image. An infinite
// offset lies outside it, and a NaN offset gives NaN in all that it touches.
#pragma once

#include <gradine/output.h>
#include <gradine/padding.h>
#include <gradine/var.h>

namespace gradine {

/// As `ConvOptions`.
struct GRADINE_API DeformConvOptions {
  Ints stride = 1;
  Padding padding{};
  Ints dilation = 1;
};

namespace ops {

/// Those that were not asked for are `Tensor()`.
struct DeformConvGradients {
  Tensor dx;
  Tensor doffsets;
  Tensor dmask;
  Tensor dw;
  Tensor dbias;
};

/// Convolves `x` with `w`, with every tap of every output pixel moved by its offset.
GRADINE_API Tensor deform_conv2d(const Tensor& x, const Tensor& offsets, const Tensor& mask,
                                 const Tensor& w, const Tensor& bias, const Output& y = {},
                                 const DeformConvOptions& options = {},
                                 const Context& context = {});

/// Computes the gradients that are asked for, and skips the work of the others. At a whole
/// position, an offset's gradient is the slope towards the next pixel. From 16-bit data, the
/// library makes f32 `dw` and `dbias`.
GRADINE_API DeformConvGradients deform_conv2d_backward(
    const Tensor& x, const Tensor& offsets, const Tensor& mask, const Tensor& w, const Tensor& dy,
    const Output& dx, const Output& doffsets, const Output& dmask, const Output& dw,
    const Output& dbias, const DeformConvOptions& options = {}, const Context& context = {});

}  // namespace ops

/// `mask` and `bias` may be `{}`. Gradients flow to all five.
GRADINE_API Var deform_conv2d(const Var& x, const Var& offsets, const Var& mask, const Var& w,
                              const Var& bias = {}, const DeformConvOptions& options = {});

}  // namespace gradine
