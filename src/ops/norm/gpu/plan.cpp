#include "ops/norm/gpu/plan.h"

#include "ops/families.h"

namespace gradine::gpu {
namespace {

using RowPlan = void(Planner&, bool centered);

Implementation by_rows(RowPlan* f32, RowPlan* f64, bool centered) {
  return {"rows", by_type([=](Planner& plan) { f32(plan, centered); },
                          [=](Planner& plan) { f64(plan, centered); })};
}

}  // namespace

std::vector<Entry> norm_entries() {
  using F32 = NormPlan<float>;
  using F64 = NormPlan<double>;
  return {{"batch_norm", {"strands", by_type(F32::batch, F64::batch)}},
          {"batch_norm_backward", {"strands", by_type(F32::batch_backward, F64::batch_backward)}},
          {"group_norm", {"strands", by_type(F32::group, F64::group)}},
          {"group_norm_backward", {"strands", by_type(F32::group_backward, F64::group_backward)}},
          {"layer_norm", by_rows(F32::layer, F64::layer, true)},
          {"layer_norm_backward", by_rows(F32::layer_backward, F64::layer_backward, true)},
          {"rms_norm", by_rows(F32::layer, F64::layer, false)},
          {"rms_norm_backward", by_rows(F32::layer_backward, F64::layer_backward, false)}};
}

}  // namespace gradine::gpu
