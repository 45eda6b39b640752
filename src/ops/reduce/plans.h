// The plans of the family that the reduction engine alone does not make. They serve every device.
#pragma once

#include "ops/reduce/loops.h"
#include "runtime/planner.h"

namespace gradine::reduce {

/// For x of any type.
void plan_fold(Planner& plan, Reduction fold);

void plan_any(Planner& plan);
void plan_all(Planner& plan);

void plan_cumsum(Planner& plan);
void plan_cumsum_backward(Planner& plan);

}  // namespace gradine::reduce
