#pragma once

namespace gradine::platform {

/// Has these called before each fork, and after it in each process. Any may be null.
void at_fork(void (*before)(), void (*in_parent)(), void (*in_child)());

}  // namespace gradine::platform
