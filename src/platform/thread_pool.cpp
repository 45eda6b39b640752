#include "platform/thread_pool.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <exception>
#include <mutex>
#include <span>
#include <thread>

#include "platform/cores.h"
#include "platform/cpu.h"

namespace gradine::platform {
namespace {

using Clock = std::chrono::steady_clock;
using std::chrono::microseconds;
using std::chrono::milliseconds;

constexpr std::size_t kCacheLine = 64;

/// Waking a thread takes up to 50 microseconds, so a worker spins through the serial work between
/// kernels, and the caller through a worker's last task. Past these times, either sleeps, which
/// also lets the scheduler move a thread that has no core onto this one.
constexpr microseconds kWorkerSpin{500};
constexpr microseconds kCallerSpin{200};
/// A small part of a time slice, which is 1 to 4 ms, yet a hundred times the cost of a yield.
constexpr microseconds kYieldInterval{50};

/// The caller's record of how often a worker comes, and its exponential backoff.
class Attendance {
 public:
  bool is_resting(Clock::time_point now) const { return now < rest_end_; }

  /// The caller ran a job from `start` to `end`, and has waited for the worker until `now`.
  void joined(Clock::time_point start, Clock::time_point end, Clock::time_point now) {
    // So long a wait means that the worker lost its core in the middle. That stops the caller too,
    // and so counts for more than a missed job.
    constexpr int kStallWeight = 4;
    if (now - end > std::max<Clock::duration>(end - start, kShortestTimeSlice)) {
      return missed(kStallWeight * (now - end), now);
    }
    absence_ = std::max(absence_ - (end - start), Clock::duration());
  }

  void missed(Clock::duration job, Clock::time_point now) {
    absence_ += job;
    if (absence_ < kMostAbsence) return;
    absence_ = {};
    rest_ = now < rest_end_ + kLongestRest ? std::min(2 * rest_, kLongestRest) : kShortestRest;
    rest_end_ = now + rest_;
  }

 private:
  static constexpr milliseconds kShortestTimeSlice{1};
  /// Five time slices or more, so that a short burst of other work starts no rest.
  static constexpr milliseconds kMostAbsence{20};
  static constexpr milliseconds kShortestRest{64};
  static constexpr milliseconds kLongestRest{512};

  /// The time of the jobs that it has missed, less that of those that it has joined.
  Clock::duration absence_{};
  milliseconds rest_ = kShortestRest;
  Clock::time_point rest_end_;
};

}  // namespace

/// A thread, and the state through which it and the caller talk, on a cache line of their own.
class alignas(kCacheLine) ThreadPool::Worker {
 public:
  explicit Worker(int number) : thread_([this, number] { serve(number); }) {}
  Worker(const Worker&) = delete;
  Worker& operator=(const Worker&) = delete;

  ~Worker() {
    if (!change(State::offered, State::idle)) await();  // A job may have called `exit`.
    set(State::stopped);
    thread_.join();
  }

  void offer(const Job& job, Clock::time_point now) {
    if (attendance_.is_resting(now)) return;
    job_ = &job;
    callers_core_.store(current_core(), std::memory_order_relaxed);
    was_awake_ = set(State::offered) != State::asleep;
  }

  /// Afterwards the worker does not touch the job, which the caller ran from `start` to `end`.
  void withdraw_or_await(Clock::time_point start, Clock::time_point end) {
    if (attendance_.is_resting(start)) return;
    if (!change(State::offered, State::idle)) {
      await();
      attendance_.joined(start, end, Clock::now());
    } else if (was_awake_) {
      attendance_.missed(end - start, end);
    }
  }

 private:
  /// The worker sleeps in `asleep`, and the caller in `awaited`.
  enum class State : std::uint8_t { idle, asleep, offered, working, awaited, stopped };

  bool change(State from, State to) { return state_.compare_exchange_strong(from, to); }

  /// Returns the state before.
  State set(State next) {
    const State last = state_.exchange(next);
    if (last == State::asleep || last == State::awaited) {
      const std::lock_guard lock(sleeping_);
      changed_.notify_all();
    }
    return last;
  }

  /// Not `std::atomic::wait`, which in GCC 12 can miss its notification where there is no futex.
  void sleep_in(State state) {
    std::unique_lock lock(sleeping_);
    changed_.wait(lock, [&] { return state_ != state; });
  }

  void await() {
    for (const auto end = Clock::now() + kCallerSpin; state_ == State::working; spin_pause()) {
      if (Clock::now() > end && change(State::working, State::awaited)) sleep_in(State::awaited);
    }
  }

  void serve(int number) {
    auto idle_since = Clock::now();
    auto yielded = idle_since;
    for (; state_ != State::stopped; spin_pause()) {
      if (Clock::now() > yielded + kYieldInterval) {
        std::this_thread::yield();
        yielded = Clock::now();
      }
      if (state_ == State::offered && change(State::offered, State::working)) {
        (*job_)(number);
        set(State::idle);
        idle_since = Clock::now();
      } else if (yielded > idle_since + kWorkerSpin && change(State::idle, State::asleep)) {
        sleep_in(State::asleep);
        // Unless a core is wholly idle, Linux may wake a thread on its waker's, where it is no
        // help.
        leave_core(callers_core_);
        idle_since = yielded = Clock::now();
      }
    }
  }

  std::atomic<State> state_{State::idle};
  const Job* job_ = nullptr;
  std::atomic<int> callers_core_{-1};
  std::mutex sleeping_;
  std::condition_variable changed_;
  /// The rest is the caller's alone.
  alignas(kCacheLine) Attendance attendance_;
  /// At the last offer. A worker that had to be woken is late even on a free core.
  bool was_awake_ = false;
  std::thread thread_;
};

ThreadPool::ThreadPool() = default;
ThreadPool::~ThreadPool() = default;

void ThreadPool::run(int count, const Job& job) {
  const std::size_t wanted = count - 1;
  grow(wanted);
  const auto team = std::span(workers_).first(std::min(wanted, workers_.size()));
  const auto start = Clock::now();
  for (const auto& worker : team) worker->offer(job, start);
  job(0);
  const auto end = Clock::now();
  for (const auto& worker : team) worker->withdraw_or_await(start, end);
}

void ThreadPool::grow(std::size_t size) {
  try {
    while (workers_.size() < size && !is_full_) {
      workers_.push_back(std::make_unique<Worker>(static_cast<int>(workers_.size()) + 1));
    }
  } catch (const std::exception&) {
    is_full_ = true;  // Fewer threads give the same result.
  }
}

}  // namespace gradine::platform
