#include <gradine/ops/roi.h>

#include "graph/apply.h"

namespace gradine {

using graph::apply;

Var roi_align(const Var& x, const Var& rois, const RoiAlignOptions& options) {
  return apply("roi_align", {x, rois}, options);
}

Var roi_pool(const Var& x, const Var& rois, const RoiPoolOptions& options) {
  return apply("roi_pool", {x, rois}, options);
}

Var ps_roi_align(const Var& x, const Var& rois, const PsRoiAlignOptions& options) {
  return apply("ps_roi_align", {x, rois}, options);
}

Var ps_roi_pool(const Var& x, const Var& rois, const RoiPoolOptions& options) {
  return apply("ps_roi_pool", {x, rois}, options);
}

Var deform_roi_pool(const Var& x, const Var& rois, const Var& offsets,
                    const DeformRoiPoolOptions& options) {
  return apply("deform_roi_pool", {x, rois, offsets}, options);
}

Var deform_ps_roi_pool(const Var& x, const Var& rois, const Var& offsets,
                       const DeformPsRoiPoolOptions& options) {
  return apply("deform_ps_roi_pool", {x, rois, offsets}, options);
}

}  // namespace gradine
