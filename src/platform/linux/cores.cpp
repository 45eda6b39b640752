#include "platform/cores.h"

#include <sched.h>
#include <sys/resource.h>
#include <unistd.h>

#include <thread>

#include "platform/threads.h"

namespace gradine::platform {

int allowed_cores() {
  cpu_set_t mask;
  if (sched_getaffinity(0, sizeof(mask), &mask) == 0) return CPU_COUNT(&mask);
  return static_cast<int>(std::thread::hardware_concurrency());  // More than a mask holds.
}

int current_core() { return sched_getcpu(); }

void leave_core(int core) {
  cpu_set_t mask;
  if (core < 0 || core != current_core() || sched_getaffinity(0, sizeof(mask), &mask) != 0) return;
  cpu_set_t others = mask;
  CPU_CLR(core, &others);
  if (sched_setaffinity(0, sizeof(others), &others) == 0) sched_setaffinity(0, sizeof(mask), &mask);
}

// A nice value is a thread's own here.
void lower_thread_priority() { setpriority(PRIO_PROCESS, gettid(), PRIO_MAX); }

}  // namespace gradine::platform
