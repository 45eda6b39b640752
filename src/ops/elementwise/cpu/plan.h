#pragma once

#include "runtime/planner.h"

namespace gradine::cpu {

/// Any operator of the family.
void plan_elementwise(Planner& plan);

}  // namespace gradine::cpu
