#pragma once

#include "ops/reference.h"

namespace gradine::reference {

/// Any operator of the family whose inputs broadcast as they are.
void elementwise(const Arrays& arrays);

/// Forward or backward.
void prelu(const Arrays& arrays);

}  // namespace gradine::reference
