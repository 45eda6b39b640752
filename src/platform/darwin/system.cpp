// What macOS does beyond POSIX. It has no affinity masks and no control groups.
#include <pthread.h>
#include <unistd.h>

#include <limits>
#include <thread>

#include "platform/cores.h"
#include "platform/library.h"
#include "platform/limits.h"
#include "platform/threads.h"

namespace gradine::platform {

int allowed_cores() { return static_cast<int>(std::thread::hardware_concurrency()); }
int current_core() { return -1; }
void leave_core(int /*core*/) {}
void lower_thread_priority() { pthread_set_qos_class_self_np(QOS_CLASS_UTILITY, 0); }

std::int64_t memory_limit() {
  return std::int64_t{sysconf(_SC_PHYS_PAGES)} * sysconf(_SC_PAGESIZE);
}
int cpu_quota() { return std::numeric_limits<int>::max(); }

// Only the Python package shares PyTorch's threads, and it is for Linux.
bool is_pytorch_loaded() { return false; }

}  // namespace gradine::platform
