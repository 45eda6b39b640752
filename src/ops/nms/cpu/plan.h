#pragma once

#include "runtime/planner.h"

namespace gradine {

/// Plans `nms`, or `batched_nms` if there is a third input.
template <class T>
void plan_nms(Planner& plan);

}  // namespace gradine
