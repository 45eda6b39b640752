#include <gradine/ops/roi.h>

#include "ops/families.h"
#include "runtime/call.h"

namespace gradine {

Tensor ops::roi_align(const Tensor& x, const Tensor& rois, const Output& y,
                      const RoiAlignOptions& options, const Context& context) {
  return call(families::roi, "roi_align", {x, rois}, {y}, options, context)[0];
}

Tensor ops::roi_align_backward(const Tensor& dy, const Tensor& rois, const Output& dx,
                               const RoiAlignOptions& options, const Context& context) {
  return call(families::roi, "roi_align_backward", {dy, rois}, {dx}, options, context)[0];
}

ops::RoiPoolResult ops::roi_pool(const Tensor& x, const Tensor& rois, const Output& y,
                                 const Output& argmax, const RoiPoolOptions& options,
                                 const Context& context) {
  const auto results = call(families::roi, "roi_pool", {x, rois}, {y, argmax}, options, context);
  return {results[0], results[1]};
}

Tensor ops::roi_pool_backward(const Tensor& dy, const Tensor& rois, const Tensor& argmax,
                              const Output& dx, const RoiPoolOptions& options,
                              const Context& context) {
  return call(families::roi, "roi_pool_backward", {dy, rois, argmax}, {dx}, options, context)[0];
}

Tensor ops::ps_roi_align(const Tensor& x, const Tensor& rois, const Output& y,
                         const PsRoiAlignOptions& options, const Context& context) {
  return call(families::roi, "ps_roi_align", {x, rois}, {y}, options, context)[0];
}

Tensor ops::ps_roi_align_backward(const Tensor& dy, const Tensor& rois, const Output& dx,
                                  const PsRoiAlignOptions& options, const Context& context) {
  return call(families::roi, "ps_roi_align_backward", {dy, rois}, {dx}, options, context)[0];
}

Tensor ops::ps_roi_pool(const Tensor& x, const Tensor& rois, const Output& y,
                        const RoiPoolOptions& options, const Context& context) {
  return call(families::roi, "ps_roi_pool", {x, rois}, {y}, options, context)[0];
}

Tensor ops::ps_roi_pool_backward(const Tensor& dy, const Tensor& rois, const Output& dx,
                                 const RoiPoolOptions& options, const Context& context) {
  return call(families::roi, "ps_roi_pool_backward", {dy, rois}, {dx}, options, context)[0];
}

Tensor ops::deform_roi_pool(const Tensor& x, const Tensor& rois, const Tensor& offsets,
                            const Output& y, const DeformRoiPoolOptions& options,
                            const Context& context) {
  return call(families::roi, "deform_roi_pool", {x, rois, offsets}, {y}, options, context)[0];
}

ops::DeformRoiGradients ops::deform_roi_pool_backward(const Tensor& dy, const Tensor& x,
                                                      const Tensor& rois, const Tensor& offsets,
                                                      const Output& dx, const Output& doffsets,
                                                      const DeformRoiPoolOptions& options,
                                                      const Context& context) {
  const auto results = call(families::roi, "deform_roi_pool_backward", {dy, x, rois, offsets},
                            {dx, doffsets}, options, context);
  return {results[0], results[1]};
}

ops::DeformPsRoiPoolResult ops::deform_ps_roi_pool(const Tensor& x, const Tensor& rois,
                                                   const Tensor& offsets, const Output& y,
                                                   const Output& count,
                                                   const DeformPsRoiPoolOptions& options,
                                                   const Context& context) {
  const auto results =
      call(families::roi, "deform_ps_roi_pool", {x, rois, offsets}, {y, count}, options, context);
  return {results[0], results[1]};
}

ops::DeformRoiGradients ops::deform_ps_roi_pool_backward(const Tensor& dy, const Tensor& x,
                                                         const Tensor& rois, const Tensor& offsets,
                                                         const Tensor& count, const Output& dx,
                                                         const Output& doffsets,
                                                         const DeformPsRoiPoolOptions& options,
                                                         const Context& context) {
  const auto results = call(families::roi, "deform_ps_roi_pool_backward",
                            {dy, x, rois, offsets, count}, {dx, doffsets}, options, context);
  return {results[0], results[1]};
}

}  // namespace gradine
