#include "platform/thread_pool.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <exception>
#include <span>
#include <thread>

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
/// A worker rests once its rivals have run this much longer than it has. That is ten time slices,
/// so it takes more than a burst, and the scheduler has had its chance to find the worker a free
/// core.
constexpr milliseconds kMostDeficit{40};
constexpr milliseconds kRest{200};

}  // namespace

/// A thread, and the state through which it and the caller talk, on a cache line of their own.
class alignas(kCacheLine) ThreadPool::Worker {
 public:
  explicit Worker(int number) : thread_([this, number] { serve(number); }) {}
  Worker(const Worker&) = delete;
  Worker& operator=(const Worker&) = delete;

  ~Worker() {
    withdraw_or_await();  // A job may have called `exit`.
    set(State::stopped);
    thread_.join();
  }

  void offer(const Job& job, Clock::time_point now) {
    if (now < rests_until_.load()) return;
    job_ = &job;
    set(State::offered);
  }

  /// Afterwards the worker does not touch the job.
  void withdraw_or_await() {
    if (change(State::offered, State::idle)) return;
    for (const auto end = Clock::now() + kCallerSpin; state_ == State::working; spin_pause()) {
      if (Clock::now() > end && change(State::working, State::awaited)) state_.wait(State::awaited);
    }
  }

 private:
  /// The worker sleeps in `asleep`, and the caller in `awaited`. A futex is an `int`.
  enum class State : int { idle, asleep, offered, working, awaited, stopped };  // NOLINT(*-size)

  bool change(State from, State to) { return state_.compare_exchange_strong(from, to); }

  void set(State next) {
    const State last = state_.exchange(next);
    if (last == State::asleep || last == State::awaited) state_.notify_all();
  }

  void serve(int number) {
    while (take_offer()) {
      (*job_)(number);
      set(State::idle);
    }
  }

  /// False once the worker is stopped.
  bool take_offer() {
    for (auto end = Clock::now() + kWorkerSpin; state_ != State::stopped; spin_pause()) {
      const auto now = Clock::now();
      if (now > running_since_ + kYieldInterval) yield(now);
      if (state_ == State::offered && change(State::offered, State::working)) return true;
      if (now > end && change(State::idle, State::asleep)) {
        state_.wait(State::asleep);
        running_since_ = Clock::now();
        end = running_since_ + kWorkerSpin;
      }
    }
    return false;
  }

  void yield(Clock::time_point now) {
    const auto ran = now - running_since_;
    std::this_thread::yield();
    running_since_ = Clock::now();
    deficit_ = std::max(deficit_ + (running_since_ - now) - ran, Clock::duration());
    if (deficit_ < kMostDeficit) return;
    deficit_ = {};
    rests_until_ = running_since_ + kRest;
  }

  std::atomic<State> state_{State::idle};
  const Job* job_ = nullptr;
  std::atomic<Clock::time_point> rests_until_;
  /// The worker's own, apart from what the caller reads: the end of its last yield or sleep, and
  /// how much longer it has waited in yields than it has run.
  alignas(kCacheLine) Clock::time_point running_since_ = Clock::now();
  Clock::duration deficit_{};
  std::thread thread_;
};

ThreadPool::ThreadPool() = default;
ThreadPool::~ThreadPool() = default;

void ThreadPool::run(int count, const Job& job) {
  const std::size_t wanted = count - 1;
  grow(wanted);
  const auto team = std::span(workers_).first(std::min(wanted, workers_.size()));
  const auto now = Clock::now();
  for (const auto& worker : team) worker->offer(job, now);
  job(0);
  for (const auto& worker : team) worker->withdraw_or_await();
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
