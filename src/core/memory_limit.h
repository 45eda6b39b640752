// Linux grants more memory than there is, and ends the process that uses it. So we look first.
#pragma once

#include "core/index.h"

namespace gradine {

/// The machine's memory and swap, or the least that one of the process's control groups allows.
Index memory_limit();

/// The same as it last was, unless that is less than `wanted`. It takes no time.
Index memory_limit_for(double wanted);

}  // namespace gradine
