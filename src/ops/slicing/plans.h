// The plans of every device.
#pragma once

#include "ops/slicing/rows.h"

namespace gradine::slicing {

Selection sliced_input(const Signature& call);
void plan_slice(Planner& plan);
void plan_slice_backward(Planner& plan);
void plan_concat(Planner& plan);
void plan_concat_backward(Planner& plan);
void plan_pad(Planner& plan);
void plan_pad_backward(Planner& plan, const RowSteps& steps);
void plan_gather(Planner& plan, const RowSteps& steps);
void plan_gather_backward(Planner& plan, const RowSteps& steps);

inline PlanFunction planned_with(void (*build)(Planner&, const RowSteps&), const RowSteps& steps) {
  return [=](Planner& plan) { build(plan, steps); };
}

}  // namespace gradine::slicing
