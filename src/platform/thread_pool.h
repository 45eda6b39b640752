// A pool of threads that stays fast when other processes take some of the cores.
//
// A fork-join barrier waits for every thread, and so for a whole time slice of the scheduler
// whenever one of them has no core. Three rules avoid that here:
//
// - The caller only offers a job to the workers, and runs it itself. When it is done, it withdraws
//   the offers that nobody has taken, so it never waits for a worker that has not begun.
// - A worker yields its core between jobs. If it shares the core, its rival thus runs while the
//   worker holds no work, and the scheduler seldom has to preempt it in the middle of a job.
// - A worker that keeps missing or stalling jobs is offered none for a while. It would add little,
//   and as a third runnable thread on two cores it makes the scheduler move the caller onto the
//   busy one.
#pragma once

#include <functional>
#include <memory>
#include <vector>

namespace gradine::platform {

/// Takes pieces of shared work until none is left, so any one call can do it all. Never throws.
using Job = std::function<void(int worker)>;

/// Serves one calling thread. Workers start when they are first needed.
class ThreadPool {
 public:
  ThreadPool();
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;
  ~ThreadPool();

  /// Calls `job(0)` on this thread, and `job(1)` to `job(count - 1)` on those workers that come
  /// before it has returned. Returns when all calls have. Allocates only to start workers.
  void run(int count, const Job& job);

 private:
  class Worker;

  void grow(std::size_t size);

  std::vector<std::unique_ptr<Worker>> workers_;
  /// The system has refused to start another thread.
  bool is_full_ = false;
};

}  // namespace gradine::platform
