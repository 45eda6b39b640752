#pragma once

#include "runtime/planner.h"

namespace gradine::cpu {

/// Any operator of the family whose inputs broadcast as they are.
void plan_elementwise(Planner& plan);

/// Forward or backward.
void plan_prelu(Planner& plan);

}  // namespace gradine::cpu
