#pragma once

#include "ops/box/formula.h"
#include "runtime/reference.h"

namespace gradine::reference {

/// The forward pass or the backward one, as the inputs say.
void box_overlap(const Arrays& arrays, boxes::Measure measure);

}  // namespace gradine::reference
