#pragma once

#include "runtime/planner.h"

namespace gradine {

void plan_resize(Planner& plan);
void plan_resize_backward(Planner& plan);

}  // namespace gradine
