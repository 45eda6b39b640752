#include <gradine/ops/roi.h>

#include "graph/rule.h"

namespace gradine {
namespace {

using graph::apply;
using graph::Backward;

/// The rule of a pooling that is linear in x.
template <class Options>
graph::Rule linear_rule(std::string_view op, std::string_view backward) {
  return {op, [backward](Backward& b) {
            b.emit({0}, backward, {b.dy(), b.input(1)}, b.options<Options>());
          }};
}

template <class Options>
graph::Rule deformable_rule(std::string_view op, std::string_view backward) {
  return {op, [backward](Backward& b) {
            b.emit({0, 2}, backward, {b.dy(), b.input(0), b.input(1), b.input(2)},
                   b.options<Options>());
          }};
}

void roi_pool_rule(Backward& b) {
  if (!b.needs(0)) return;
  b.emit({0}, "roi_pool_backward", {b.dy(), b.input(1), b.saved(1)}, b.options<RoiPoolOptions>());
}

}  // namespace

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

std::vector<graph::Rule> graph::roi_rules() {
  return {
      linear_rule<RoiAlignOptions>("roi_align", "roi_align_backward"),
      {"roi_pool", roi_pool_rule},
      linear_rule<PsRoiAlignOptions>("ps_roi_align", "ps_roi_align_backward"),
      linear_rule<RoiPoolOptions>("ps_roi_pool", "ps_roi_pool_backward"),
      deformable_rule<DeformRoiPoolOptions>("deform_roi_pool", "deform_roi_pool_backward"),
      deformable_rule<DeformPsRoiPoolOptions>("deform_ps_roi_pool", "deform_ps_roi_pool_backward"),
  };
}

}  // namespace gradine
