#pragma once

#include "platform/thread_pool.h"

namespace gradine::platform {

/// The calling thread's pool, which is made on first use and ends with the thread. Null once it
/// has, and in a forked child, which has none of its parent's workers.
ThreadPool* own_pool();

bool is_forked_child();

}  // namespace gradine::platform
