// Which cores this thread may run on, and where it is.
#pragma once

namespace gradine::platform {

/// The cores in this thread's affinity mask.
int allowed_cores();

/// The number of the core that this thread runs on, or -1.
int current_core();

/// If this thread is on that core, moves it to another of its mask. It stays free to run on all.
void leave_core(int core);

}  // namespace gradine::platform
