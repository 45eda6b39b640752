#include "platform/threads.h"

#include "platform/environment.h"
#include "platform/library.h"
#include "platform/limits.h"
#include "platform/own_pool.h"

#ifdef _OPENMP
#include <omp.h>
#endif

namespace gradine::platform {
namespace {

/// This thread is inside a job of a pool.
thread_local bool runs_alone = false;

void run_on_own_pool(int count, const Job& job) {
  ThreadPool* const pool = own_pool();
  if (pool == nullptr) return job(0);
  pool->run(count, [&job](int worker) {
    runs_alone = true;
    job(worker);
  });
  runs_alone = false;
}

#ifdef _OPENMP
/// To bind threads, OpenMP pins the first one to a single core, which our workers would inherit.
bool shares_openmp() {
  return omp_get_level() > 0 || omp_get_proc_bind() != omp_proc_bind_false ||
         (!is_forked_child() && is_pytorch_loaded());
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
  // In a forked child, GNU OpenMP would wait for its parent's workers for ever.
  if (is_forked_child() || runs_alone) return job(0);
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

}  // namespace gradine::platform
