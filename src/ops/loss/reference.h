#pragma once

#include "runtime/reference.h"

namespace gradine::reference {

/// Each is the forward pass or the backward one, as its inputs say.
void mse_loss(const Arrays& arrays);
void smooth_l1_loss(const Arrays& arrays);
void binary_cross_entropy(const Arrays& arrays);
void binary_cross_entropy_with_logits(const Arrays& arrays);
void sigmoid_focal_loss(const Arrays& arrays);
void dice_loss(const Arrays& arrays);

}  // namespace gradine::reference
