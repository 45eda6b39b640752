#pragma once

#include <gradine/ops/loss.h>

#include "runtime/planner.h"

namespace gradine::dice {

std::vector<Operator> operators();

/// The axes of one mask, from the start. Throws `InvalidArgument` if the options name none.
Dims mask_axes(const DiceLossOptions& options, int rank);

/// Adds the steps of `dice_loss` on any device, for inputs whose values have been checked.
void add_loss(Planner& plan, const Buffer& prediction, const Buffer& target);

}  // namespace gradine::dice
