#include "platform/threads.h"

#include <atomic>

#include "platform/environment.h"
#include "platform/fork.h"
#include "platform/library.h"
#include "platform/limits.h"

#ifdef _OPENMP
#include <omp.h>
#endif

namespace gradine::platform {
namespace {

/// A forked child has none of its parent's workers, and GNU OpenMP would wait for them for ever.
std::atomic<bool> is_forked{false};
[[maybe_unused]] const bool kSeesForks =
    (at_fork(nullptr, nullptr, [] { is_forked = true; }), true);

/// This thread is inside a job of a pool, or its own pool has been destroyed.
thread_local bool runs_alone = false;

/// Ends with its thread. Until then, the C++ runtime keeps this library loaded despite `dlclose`.
struct OwnPool {
  ~OwnPool() {
    runs_alone = true;  // Destructors that run later may still call kernels.
    if (!is_forked) delete pool;
  }

  ThreadPool* pool = new ThreadPool;
};

void run_on_own_pool(int count, const Job& job) {
  thread_local const OwnPool own;
  own.pool->run(count, [&job](int worker) {
    runs_alone = true;
    job(worker);
  });
  runs_alone = false;
}

#ifdef _OPENMP
/// To bind threads, OpenMP pins the first one to a single core, which our workers would inherit.
bool shares_openmp() {
  return omp_get_level() > 0 || omp_get_proc_bind() != omp_proc_bind_false ||
         (!is_forked && is_pytorch_loaded());
}
#endif

}  // namespace

int default_thread_count() {
#ifdef _OPENMP
  if (shares_openmp()) return omp_get_max_threads();
#endif
  static const int asked = count_in("OMP_NUM_THREADS").value_or(0);
  return asked > 0 ? asked : core_limit();
}

void run_on_threads(int count, [[maybe_unused]] int team_size, const Job& job) {
  if (is_forked || runs_alone) return job(0);
#ifdef _OPENMP
  if (shares_openmp()) {
    // Always the whole team: libgomp ends and restarts threads when the team's size changes.
#pragma omp parallel num_threads(team_size)
    if (omp_get_thread_num() < count) job(omp_get_thread_num());
    return;
  }
#endif
  run_on_own_pool(count, job);
}

bool has_openmp() {
#ifdef _OPENMP
  return true;
#else
  return false;
#endif
}

void lock_across_forks(void (*lock)(), void (*unlock)()) { at_fork(lock, unlock, unlock); }

}  // namespace gradine::platform
