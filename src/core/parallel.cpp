#include "core/parallel.h"

#include <atomic>
#include <cfenv>
#include <exception>

#include "core/text.h"
#include "platform/cpu.h"
#include "platform/threads.h"

namespace gradine {
namespace {

/// Hands out the tasks of one `parallel_for`. Each worker begins on a contiguous share of its own,
/// so that one kernel after another finds a tensor's part in the same core's cache, and then steals
/// from the other shares. So the work gets done however few of the workers come.
class Team {
 public:
  Team(Index tasks, int workers, TaskRef task)
      : task_(task), share_count_(std::min(workers, kMostShares)) {
    std::fegetenv(&mode_);
    const auto boundary = [&](int share) {
      return tasks / share_count_ * share + std::min<Index>(share, tasks % share_count_);
    };
    for (int i = 0; i < share_count_; ++i) {
      shares_[i].next = boundary(i);
      shares_[i].end = boundary(i + 1);
    }
  }

  void work(int worker) noexcept {
    std::fenv_t own_mode;
    std::fegetenv(&own_mode);
    std::fesetenv(&mode_);
    try {
      for (int i = 0; i < share_count_; ++i) drain(shares_[(worker + i) % share_count_], worker);
    } catch (...) {
      if (!failed_.exchange(true)) failure_ = std::current_exception();
    }
    platform::store_fence();
    std::fesetenv(&own_mode);
  }

  void finish() const {
    if (failure_) std::rethrow_exception(failure_);
    require(shares_[0].next >= shares_[0].end,
            "the context's parallel_for returned without running its jobs");
  }

 private:
  static constexpr int kMostShares = 64;

  struct alignas(kCacheLine) Share {
    std::atomic<Index> next;
    Index end;
  };

  void drain(Share& share, int worker) {
    while (share.next < share.end && !failed_) {
      if (const Index index = share.next++; index < share.end) task_(index, worker);
    }
  }

  TaskRef task_;
  int share_count_;
  std::fenv_t mode_{};
  std::exception_ptr failure_;
  std::atomic<bool> failed_{false};
  std::array<Share, kMostShares> shares_;
};

}  // namespace

int thread_count(const Context& context) {
  require(context.threads >= 0 && context.threads <= Context::kMaxThreads,
          "threads is {}, expected 1 to {}, or 0 for all cores", context.threads,
          Context::kMaxThreads);
  if (context.threads > 0) return context.threads;
  return std::min(platform::default_thread_count(), Context::kMaxThreads);
}

void parallel_for(const Context& context, Index tasks, TaskRef task) {
  const int threads = thread_count(context);
  const auto workers = static_cast<int>(std::min<Index>(tasks, threads));
  if (workers <= 1) {
    for (Index index = 0; index < tasks; ++index) task(index, 0);
    platform::store_fence();
    return;
  }

  Team team(tasks, workers, task);
  const platform::Job job = [&team](int worker) { team.work(worker); };
  if (context.parallel_for) {
    context.parallel_for(workers, job);
  } else {
    platform::run_on_threads(workers, threads, job);
  }
  team.finish();
}

}  // namespace gradine
