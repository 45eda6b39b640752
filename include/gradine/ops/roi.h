// Pooling over regions of interest. docs/operators/roi.md has the definitions.
//
// `x` is [N, C, H, W]. `rois` is [R, 5], a row being (image, x1, y1, x2, y2), in any floating type
// whatever that of `x`. Each box is cut into PH x PW bins, and `y` is [R, C, PH, PW], or has fewer
// channels if the operator is position-sensitive. Boxes get no gradient.
//
// Any finite box is valid. A row whose image is no whole number in [0, N), or whose coordinates
// are not finite, throws an `InvalidArgument` that names it, before any output is touched.
#pragma once

#include <gradine/output.h>
#include <gradine/var.h>

namespace gradine {

struct GRADINE_API RoiPoolOptions {
  /// PH and PW, or one number for both.
  Ints output_size = 7;
  /// Turns the coordinates of `rois` into pixels of `x`.
  double spatial_scale = 1;
};

struct GRADINE_API RoiAlignOptions {
  Ints output_size = 7;
  double spatial_scale = 1;
  /// Samples along each axis of a bin. With 0 or less, one for each pixel that the bin spans.
  std::int64_t sampling_ratio = 0;
  /// Shifts boxes by half a pixel, and lets them be smaller than one.
  bool aligned = false;
};

struct GRADINE_API PsRoiAlignOptions {
  Ints output_size = 7;
  double spatial_scale = 1;
  std::int64_t sampling_ratio = 0;
};

struct GRADINE_API DeformRoiPoolOptions {
  Ints output_size = 7;
  double spatial_scale = 1;
  std::int64_t sampling_ratio = 0;
  /// An offset of 1 moves a bin by this fraction of its box.
  double gamma = 0.1;
};

struct GRADINE_API DeformPsRoiPoolOptions {
  Ints output_size = 7;
  double spatial_scale = 1;
  /// G: bins fall into G x G groups, each of which reads channels of its own.
  std::int64_t group_size = 1;
  /// P: bins fall into P x P parts, each with an offset of its own. 0 takes P from the offsets.
  std::int64_t part_size = 0;
  /// Samples along each axis of a bin.
  std::int64_t sample_per_part = 1;
  /// An offset of 1 moves a bin by this fraction of its box.
  double trans_std = 0.1;
};

namespace ops {

/// Here and below, the outputs that were not asked for are `Tensor()`.
struct RoiPoolResult {
  Tensor y;
  Tensor argmax;
};

struct DeformPsRoiPoolResult {
  Tensor y;
  Tensor count;
};

struct DeformRoiGradients {
  Tensor dx;
  Tensor doffsets;
};

/// The mean of bilinear samples in each bin.
GRADINE_API Tensor roi_align(const Tensor& x, const Tensor& rois, const Output& y = {},
                             const RoiAlignOptions& options = {}, const Context& context = {});
/// `dx` needs a shape.
GRADINE_API Tensor roi_align_backward(const Tensor& dy, const Tensor& rois, const Output& dx,
                                      const RoiAlignOptions& options = {},
                                      const Context& context = {});

/// The maximum of each bin, or 0 if it has no pixels. The optional `argmax` (i32 or i64, shaped as
/// `y`) gets its position `row * W + column`, or -1.
GRADINE_API RoiPoolResult roi_pool(const Tensor& x, const Tensor& rois, const Output& y = {},
                                   const Output& argmax = {}, const RoiPoolOptions& options = {},
                                   const Context& context = {});
/// `dx` needs a shape.
GRADINE_API Tensor roi_pool_backward(const Tensor& dy, const Tensor& rois, const Tensor& argmax,
                                     const Output& dx, const RoiPoolOptions& options = {},
                                     const Context& context = {});

/// Aligned ROI align in which bin (i, j) of output channel c reads channel (c·PH + i)·PW + j.
GRADINE_API Tensor ps_roi_align(const Tensor& x, const Tensor& rois, const Output& y = {},
                                const PsRoiAlignOptions& options = {}, const Context& context = {});
/// `dx` needs a shape.
GRADINE_API Tensor ps_roi_align_backward(const Tensor& dy, const Tensor& rois, const Output& dx,
                                         const PsRoiAlignOptions& options = {},
                                         const Context& context = {});

/// The mean of each bin's pixels, from the channels that `ps_roi_align` reads.
GRADINE_API Tensor ps_roi_pool(const Tensor& x, const Tensor& rois, const Output& y = {},
                               const RoiPoolOptions& options = {}, const Context& context = {});
/// `dx` needs a shape.
GRADINE_API Tensor ps_roi_pool_backward(const Tensor& dy, const Tensor& rois, const Output& dx,
                                        const RoiPoolOptions& options = {},
                                        const Context& context = {});

/// Aligned ROI align whose bins are moved by the optional `offsets`, [R, 2, PH, PW] with x first.
GRADINE_API Tensor deform_roi_pool(const Tensor& x, const Tensor& rois, const Tensor& offsets,
                                   const Output& y = {}, const DeformRoiPoolOptions& options = {},
                                   const Context& context = {});
/// Both gradients are optional.
GRADINE_API DeformRoiGradients deform_roi_pool_backward(const Tensor& dy, const Tensor& x,
                                                        const Tensor& rois, const Tensor& offsets,
                                                        const Output& dx, const Output& doffsets,
                                                        const DeformRoiPoolOptions& options = {},
                                                        const Context& context = {});

/// Deformable position-sensitive pooling to C / G² channels. The optional `offsets` are
/// [R, 2K, P, P]: x and y for each of K classes, which share the output's channels evenly. The
/// optional `count` (floating, shaped as `y`) gets the number of samples that lay in the image.
GRADINE_API DeformPsRoiPoolResult deform_ps_roi_pool(const Tensor& x, const Tensor& rois,
                                                     const Tensor& offsets, const Output& y = {},
                                                     const Output& count = {},
                                                     const DeformPsRoiPoolOptions& options = {},
                                                     const Context& context = {});
/// Divides `dy` by `count`, whatever its values, and skips the bins where it is 0 or less. Leave
/// it out to have the samples counted again, which is faster. Both gradients are optional.
GRADINE_API DeformRoiGradients deform_ps_roi_pool_backward(
    const Tensor& dy, const Tensor& x, const Tensor& rois, const Tensor& offsets,
    const Tensor& count, const Output& dx, const Output& doffsets,
    const DeformPsRoiPoolOptions& options = {}, const Context& context = {});

}  // namespace ops

/// As the kernels of these names. Pass `{}` for no offsets.
GRADINE_API Var roi_align(const Var& x, const Var& rois, const RoiAlignOptions& options = {});
GRADINE_API Var roi_pool(const Var& x, const Var& rois, const RoiPoolOptions& options = {});
GRADINE_API Var ps_roi_align(const Var& x, const Var& rois, const PsRoiAlignOptions& options = {});
GRADINE_API Var ps_roi_pool(const Var& x, const Var& rois, const RoiPoolOptions& options = {});
GRADINE_API Var deform_roi_pool(const Var& x, const Var& rois, const Var& offsets,
                                const DeformRoiPoolOptions& options = {});
GRADINE_API Var deform_ps_roi_pool(const Var& x, const Var& rois, const Var& offsets,
                                   const DeformPsRoiPoolOptions& options = {});

}  // namespace gradine
