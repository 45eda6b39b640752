#pragma once

#include "runtime/planner.h"

namespace gradine::pool {

void plan_max(Planner& plan);
void plan_max_backward(Planner& plan);
void plan_max_backward_saved(Planner& plan);
void plan_average(Planner& plan);
void plan_average_backward(Planner& plan);

}  // namespace gradine::pool
