// Attention as matrix products and a softmax, a block of queries at a time. It serves the GPUs.
#pragma once

#include "runtime/planner.h"

namespace gradine::attention {

void decompose_forward(Planner& plan);
void decompose_backward(Planner& plan);

}  // namespace gradine::attention
