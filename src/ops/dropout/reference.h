#pragma once

#include "runtime/reference.h"

namespace gradine::reference {

/// Forward or backward. The state arrives as float64, so it is exact only up to 2⁵³.
void dropout(const Arrays& arrays);

}  // namespace gradine::reference
