#pragma once

#include "ops/roi/ports.h"
#include "runtime/reference.h"

namespace gradine::reference {

void roi_forward(const Arrays& arrays, const roi::Pooling& pooling);
void roi_backward(const Arrays& arrays, const roi::Pooling& pooling);

}  // namespace gradine::reference
