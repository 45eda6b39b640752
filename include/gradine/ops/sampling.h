// Sampling images at given points: PyTorch's `grid_sample`, and Deformable DETR's attention.
//
// A coordinate may be any number. A NaN gives NaN in all that depends on its point, but adds
// nothing to the image's gradient. An infinite one lies outside the image; where that says nothing
// (under reflection, or on an axis of one pixel with `align_corners`) it counts as NaN.
#pragma once

#include <gradine/output.h>
#include <gradine/var.h>

namespace gradine {

/// The pixels that a point reads.
enum class GridMode : std::uint8_t {
  bilinear,  ///< The 2 x 2 around it.
  nearest,   ///< The nearest one. A tie goes to the even index.
  bicubic,   ///< The 4 x 4 around it, by Keys's cubic with a = −0.75.
};

/// What surrounds the image.
enum class GridPadding : std::uint8_t {
  zeros,
  border,      ///< The nearest pixel of the image.
  reflection,  ///< The image, mirrored at the coordinates −1 and 1.
};

struct GRADINE_API GridSampleOptions {
  GridMode mode = GridMode::bilinear;
  GridPadding padding_mode = GridPadding::zeros;
  /// −1 and 1 are the centres of the first and last pixels, and not their outer edges.
  bool align_corners = false;
};

namespace ops {

/// In both, those that were not asked for are `Tensor()`.
struct GridSampleGradients {
  Tensor dx;
  Tensor dgrid;
};
struct MsDeformAttnGradients {
  Tensor dvalue;
  Tensor dsampling_locations;
  Tensor dattention_weights;
};

/// Samples `x`, [N, C, H, W], at the points of `grid`, [N, OH, OW, 2], which gives [N, C, OH, OW].
/// A point is (x, y), and the image spans −1 to 1 on both axes.
GRADINE_API Tensor grid_sample(const Tensor& x, const Tensor& grid, const Output& y = {},
                               const GridSampleOptions& options = {}, const Context& context = {});
/// Computes the gradients that are asked for, and skips the work of the other.
GRADINE_API GridSampleGradients grid_sample_backward(const Tensor& x, const Tensor& grid,
                                                     const Tensor& dy, const Output& dx,
                                                     const Output& dgrid,
                                                     const GridSampleOptions& options = {},
                                                     const Context& context = {});

/// Multi-scale deformable attention. Each of M heads of each of Q queries takes P bilinear samples
/// from each of L levels, with zeros around them, and adds them up by their weights.
///
/// | Tensor             | Shape              |                                               |
/// |--------------------|--------------------|-----------------------------------------------|
/// | value              | [N, S, M, D]       | the levels' pixels, one level after the other |
/// | spatial_shapes     | [L, 2], integers   | each level's height and width                 |
/// | level_start_index  | [L], integers      | the pixels of the levels before it            |
/// | sampling_locations | [N, Q, M, L, P, 2] | (x, y), where a level spans 0 to 1            |
/// | attention_weights  | [N, Q, M, L, P]    |                                               |
/// | y                  | [N, Q, M·D]        |                                               |
///
/// Throws `InvalidArgument` unless the levels follow each other and add up to S pixels.
GRADINE_API Tensor ms_deform_attn(const Tensor& value, const Tensor& spatial_shapes,
                                  const Tensor& level_start_index, const Tensor& sampling_locations,
                                  const Tensor& attention_weights, const Output& y = {},
                                  const Context& context = {});
/// Computes the gradients that are asked for.
GRADINE_API MsDeformAttnGradients ms_deform_attn_backward(
    const Tensor& value, const Tensor& spatial_shapes, const Tensor& level_start_index,
    const Tensor& sampling_locations, const Tensor& attention_weights, const Tensor& dy,
    const Output& dvalue, const Output& dsampling_locations, const Output& dattention_weights,
    const Context& context = {});

}  // namespace ops

/// As the kernels. Gradients flow to all floating operands.
GRADINE_API Var grid_sample(const Var& x, const Var& grid, const GridSampleOptions& options = {});
GRADINE_API Var ms_deform_attn(const Var& value, const Var& spatial_shapes,
                               const Var& level_start_index, const Var& sampling_locations,
                               const Var& attention_weights);

}  // namespace gradine
