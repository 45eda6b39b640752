#pragma once

#include "runtime/reference.h"

namespace gradine::reference {

/// With a third input, `batched_nms`.
void nms(const Arrays& arrays);

}  // namespace gradine::reference
