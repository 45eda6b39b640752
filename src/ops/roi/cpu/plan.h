#pragma once

#include "ops/roi/ports.h"
#include "runtime/planner.h"

namespace gradine::roi {

void plan_forward(Planner& plan, const Pooling& pooling);
/// For every method but the maximum.
void plan_backward(Planner& plan, const Pooling& pooling);
void plan_max_backward(Planner& plan, const Pooling& pooling);

}  // namespace gradine::roi
