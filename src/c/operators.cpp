// Each kernel's entry point names its operator and sorts its arguments.
#include "c/call.h"

namespace c = gradine::c;

gradine_status gradine_conv(const gradine_tensor* x, const gradine_tensor* w,
                            const gradine_tensor* bias, gradine_tensor* y, gradine_mode mode,
                            const gradine_conv_options* options, const gradine_context* context) {
  return c::run("conv", {x, w, bias}, {y}, mode, options, context);
}

gradine_status gradine_conv_backward_data(const gradine_tensor* dy, const gradine_tensor* w,
                                          gradine_tensor* dx, gradine_mode mode,
                                          const gradine_conv_options* options,
                                          const gradine_context* context) {
  return c::run("conv_backward_data", {dy, w}, {dx}, mode, options, context);
}

gradine_status gradine_conv_backward_weights(const gradine_tensor* x, const gradine_tensor* dy,
                                             gradine_tensor* dw, gradine_tensor* dbias,
                                             gradine_mode mode, const gradine_conv_options* options,
                                             const gradine_context* context) {
  return c::run("conv_backward_weights", {x, dy}, {dw, dbias}, mode, options, context);
}

gradine_status gradine_conv_transpose(const gradine_tensor* x, const gradine_tensor* w,
                                      const gradine_tensor* bias, gradine_tensor* y,
                                      gradine_mode mode,
                                      const gradine_conv_transpose_options* options,
                                      const gradine_context* context) {
  return c::run("conv_transpose", {x, w, bias}, {y}, mode, options, context);
}

gradine_status gradine_conv_transpose_backward_data(const gradine_tensor* dy,
                                                    const gradine_tensor* w, gradine_tensor* dx,
                                                    gradine_mode mode,
                                                    const gradine_conv_transpose_options* options,
                                                    const gradine_context* context) {
  return c::run("conv_transpose_backward_data", {dy, w}, {dx}, mode, options, context);
}

gradine_status gradine_conv_transpose_backward_weights(
    const gradine_tensor* x, const gradine_tensor* dy, gradine_tensor* dw, gradine_tensor* dbias,
    gradine_mode mode, const gradine_conv_transpose_options* options,
    const gradine_context* context) {
  return c::run("conv_transpose_backward_weights", {x, dy}, {dw, dbias}, mode, options, context);
}

gradine_status gradine_deform_conv2d(const gradine_tensor* x, const gradine_tensor* offsets,
                                     const gradine_tensor* mask, const gradine_tensor* w,
                                     const gradine_tensor* bias, gradine_tensor* y,
                                     gradine_mode mode, const gradine_deform_conv_options* options,
                                     const gradine_context* context) {
  return c::run("deform_conv2d", {x, offsets, mask, w, bias}, {y}, mode, options, context);
}

gradine_status gradine_deform_conv2d_backward(
    const gradine_tensor* x, const gradine_tensor* offsets, const gradine_tensor* mask,
    const gradine_tensor* w, const gradine_tensor* dy, gradine_tensor* dx, gradine_tensor* doffsets,
    gradine_tensor* dmask, gradine_tensor* dw, gradine_tensor* dbias, gradine_mode mode,
    const gradine_deform_conv_options* options, const gradine_context* context) {
  return c::run("deform_conv2d_backward", {x, offsets, mask, w, dy},
                {dx, doffsets, dmask, dw, dbias}, mode, options, context);
}

gradine_status gradine_max_pool(const gradine_tensor* x, gradine_tensor* y,
                                gradine_tensor* positions, gradine_mode mode,
                                const gradine_max_pool_options* options,
                                const gradine_context* context) {
  return c::run("max_pool", {x}, {y, positions}, mode, options, context);
}

gradine_status gradine_max_pool_backward(const gradine_tensor* x, const gradine_tensor* y,
                                         const gradine_tensor* dy, gradine_tensor* dx,
                                         gradine_mode mode, const gradine_max_pool_options* options,
                                         const gradine_context* context) {
  return c::run("max_pool_backward", {x, y, dy}, {dx}, mode, options, context);
}

gradine_status gradine_max_pool_backward_saved(const gradine_tensor* positions,
                                               const gradine_tensor* dy, gradine_tensor* dx,
                                               gradine_mode mode,
                                               const gradine_max_pool_options* options,
                                               const gradine_context* context) {
  return c::run("max_pool_backward_saved", {positions, dy}, {dx}, mode, options, context);
}

gradine_status gradine_avg_pool(const gradine_tensor* x, gradine_tensor* y, gradine_mode mode,
                                const gradine_avg_pool_options* options,
                                const gradine_context* context) {
  return c::run("avg_pool", {x}, {y}, mode, options, context);
}

gradine_status gradine_avg_pool_backward(const gradine_tensor* dy, gradine_tensor* dx,
                                         gradine_mode mode, const gradine_avg_pool_options* options,
                                         const gradine_context* context) {
  return c::run("avg_pool_backward", {dy}, {dx}, mode, options, context);
}

gradine_status gradine_reorder(const gradine_tensor* x, gradine_tensor* y, gradine_mode mode,
                               const gradine_context* context) {
  return c::run("reorder", {x}, {y}, mode, context);
}

gradine_status gradine_reshape(const gradine_tensor* x, gradine_tensor* y, gradine_mode mode,
                               const gradine_context* context) {
  return c::run("reshape", {x}, {y}, mode, context);
}

gradine_status gradine_permute(const gradine_tensor* x, gradine_tensor* y, gradine_mode mode,
                               const gradine_permute_options* options,
                               const gradine_context* context) {
  return c::run("permute", {x}, {y}, mode, options, context);
}

gradine_status gradine_broadcast(const gradine_tensor* x, gradine_tensor* y, gradine_mode mode,
                                 const gradine_context* context) {
  return c::run("broadcast", {x}, {y}, mode, context);
}

gradine_status gradine_sum_to(const gradine_tensor* x, gradine_tensor* y, gradine_mode mode,
                              const gradine_context* context) {
  return c::run("sum_to", {x}, {y}, mode, context);
}

gradine_status gradine_roi_pool(const gradine_tensor* x, const gradine_tensor* rois,
                                gradine_tensor* y, gradine_tensor* argmax, gradine_mode mode,
                                const gradine_roi_pool_options* options,
                                const gradine_context* context) {
  return c::run("roi_pool", {x, rois}, {y, argmax}, mode, options, context);
}

gradine_status gradine_roi_pool_backward(const gradine_tensor* dy, const gradine_tensor* rois,
                                         const gradine_tensor* argmax, gradine_tensor* dx,
                                         gradine_mode mode, const gradine_roi_pool_options* options,
                                         const gradine_context* context) {
  return c::run("roi_pool_backward", {dy, rois, argmax}, {dx}, mode, options, context);
}

gradine_status gradine_ps_roi_pool(const gradine_tensor* x, const gradine_tensor* rois,
                                   gradine_tensor* y, gradine_mode mode,
                                   const gradine_roi_pool_options* options,
                                   const gradine_context* context) {
  return c::run("ps_roi_pool", {x, rois}, {y}, mode, options, context);
}

gradine_status gradine_ps_roi_pool_backward(const gradine_tensor* dy, const gradine_tensor* rois,
                                            gradine_tensor* dx, gradine_mode mode,
                                            const gradine_roi_pool_options* options,
                                            const gradine_context* context) {
  return c::run("ps_roi_pool_backward", {dy, rois}, {dx}, mode, options, context);
}

gradine_status gradine_roi_align(const gradine_tensor* x, const gradine_tensor* rois,
                                 gradine_tensor* y, gradine_mode mode,
                                 const gradine_roi_align_options* options,
                                 const gradine_context* context) {
  return c::run("roi_align", {x, rois}, {y}, mode, options, context);
}

gradine_status gradine_roi_align_backward(const gradine_tensor* dy, const gradine_tensor* rois,
                                          gradine_tensor* dx, gradine_mode mode,
                                          const gradine_roi_align_options* options,
                                          const gradine_context* context) {
  return c::run("roi_align_backward", {dy, rois}, {dx}, mode, options, context);
}

gradine_status gradine_ps_roi_align(const gradine_tensor* x, const gradine_tensor* rois,
                                    gradine_tensor* y, gradine_mode mode,
                                    const gradine_ps_roi_align_options* options,
                                    const gradine_context* context) {
  return c::run("ps_roi_align", {x, rois}, {y}, mode, options, context);
}

gradine_status gradine_ps_roi_align_backward(const gradine_tensor* dy, const gradine_tensor* rois,
                                             gradine_tensor* dx, gradine_mode mode,
                                             const gradine_ps_roi_align_options* options,
                                             const gradine_context* context) {
  return c::run("ps_roi_align_backward", {dy, rois}, {dx}, mode, options, context);
}

gradine_status gradine_deform_roi_pool(const gradine_tensor* x, const gradine_tensor* rois,
                                       const gradine_tensor* offsets, gradine_tensor* y,
                                       gradine_mode mode,
                                       const gradine_deform_roi_pool_options* options,
                                       const gradine_context* context) {
  return c::run("deform_roi_pool", {x, rois, offsets}, {y}, mode, options, context,
                offsets != nullptr);
}

gradine_status gradine_deform_roi_pool_backward(const gradine_tensor* dy, const gradine_tensor* x,
                                                const gradine_tensor* rois,
                                                const gradine_tensor* offsets, gradine_tensor* dx,
                                                gradine_tensor* doffsets, gradine_mode mode,
                                                const gradine_deform_roi_pool_options* options,
                                                const gradine_context* context) {
  return c::run("deform_roi_pool_backward", {dy, x, rois, offsets}, {dx, doffsets}, mode, options,
                context, offsets != nullptr);
}

gradine_status gradine_deform_ps_roi_pool(const gradine_tensor* x, const gradine_tensor* rois,
                                          const gradine_tensor* offsets, gradine_tensor* y,
                                          gradine_tensor* count, gradine_mode mode,
                                          const gradine_deform_ps_roi_pool_options* options,
                                          const gradine_context* context) {
  return c::run("deform_ps_roi_pool", {x, rois, offsets}, {y, count}, mode, options, context,
                offsets != nullptr);
}

gradine_status gradine_deform_ps_roi_pool_backward(
    const gradine_tensor* dy, const gradine_tensor* x, const gradine_tensor* rois,
    const gradine_tensor* offsets, const gradine_tensor* count, gradine_tensor* dx,
    gradine_tensor* doffsets, gradine_mode mode, const gradine_deform_ps_roi_pool_options* options,
    const gradine_context* context) {
  return c::run("deform_ps_roi_pool_backward", {dy, x, rois, offsets, count}, {dx, doffsets}, mode,
                options, context, offsets != nullptr);
}

gradine_status gradine_nms(const gradine_tensor* boxes, const gradine_tensor* scores,
                           gradine_tensor* keep, gradine_tensor* count,
                           const gradine_nms_options* options, const gradine_context* context) {
  return c::run("nms", {boxes, scores}, {keep, count}, GRADINE_OVERWRITE, options, context);
}

gradine_status gradine_batched_nms(const gradine_tensor* boxes, const gradine_tensor* scores,
                                   const gradine_tensor* classes, gradine_tensor* keep,
                                   gradine_tensor* count, const gradine_nms_options* options,
                                   const gradine_context* context) {
  return c::run("batched_nms", {boxes, scores, classes}, {keep, count}, GRADINE_OVERWRITE, options,
                context);
}
