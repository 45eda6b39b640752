#pragma once

#include "runtime/planner.h"

namespace gradine::sampling {

template <class T>
void plan_forward(Planner& plan);
template <class T>
void plan_backward(Planner& plan);

}  // namespace gradine::sampling
