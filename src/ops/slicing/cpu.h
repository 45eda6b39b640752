#pragma once

#include "ops/planner.h"

namespace gradine::slicing {

void plan_slice(Planner& plan);
void plan_slice_backward(Planner& plan);
void plan_concat(Planner& plan);
void plan_concat_backward(Planner& plan);
void plan_pad(Planner& plan);
void plan_pad_backward(Planner& plan);
void plan_gather(Planner& plan);
void plan_gather_backward(Planner& plan);

}  // namespace gradine::slicing
