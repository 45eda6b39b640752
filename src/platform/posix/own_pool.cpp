#include "platform/own_pool.h"

#include <pthread.h>

#include <atomic>

#include "platform/threads.h"

namespace gradine::platform {
namespace {

std::atomic<bool> is_forked{false};
[[maybe_unused]] const int kForkHandler =
    pthread_atfork(nullptr, nullptr, [] { is_forked = true; });

/// Destructors that run later may still call kernels.
thread_local bool has_ended = false;

/// Until its thread ends, the C++ runtime keeps this library loaded despite `dlclose`.
struct OwnPool {
  ~OwnPool() {
    has_ended = true;
    if (!is_forked) delete pool;
  }

  ThreadPool* pool = new ThreadPool;
};

}  // namespace

ThreadPool* own_pool() {
  if (is_forked || has_ended) return nullptr;
  thread_local const OwnPool own;
  return own.pool;
}

bool is_forked_child() { return is_forked; }

void lock_across_forks(void (*lock)(), void (*unlock)()) { pthread_atfork(lock, unlock, unlock); }

}  // namespace gradine::platform
