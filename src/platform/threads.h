// The threads that kernels run on, unless the caller brings a pool.
//
// Each calling thread has a `ThreadPool` of its own. But two pools that spin ruin each other, so
// OpenMP's threads serve instead where the process is known to use them: with PyTorch loaded,
// inside the caller's own parallel region, and when OpenMP has been asked to bind threads to cores.
#pragma once

#include "platform/thread_pool.h"

namespace gradine::platform {

/// OpenMP's count where its threads serve. Elsewhere `OMP_NUM_THREADS`, or else `core_limit()`.
int default_thread_count();

/// Calls `job(0)` on this thread, and any of `job(1)` to `job(count - 1)` on others. `team_size`,
/// at least `count`, is the most that the caller ever asks for. Inside another job, and in a forked
/// child, there are no others.
void run_on_threads(int count, int team_size, const Job& job);

/// False if this build cannot share OpenMP's threads.
bool has_openmp();

/// Gives this thread only the time that other threads leave.
void lower_thread_priority();

/// Has `lock` called before each fork, and `unlock` after it in both processes, so that a child
/// never inherits a lock whose holder it lacks.
void lock_across_forks(void (*lock)(), void (*unlock)());

}  // namespace gradine::platform
