// The library's own threads. Each test calls from a new thread, which gets a new pool.
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <filesystem>
#include <mutex>
#include <set>
#include <thread>

#include "network.h"

namespace test {
namespace {

std::set<pid_t> thread_ids() {
  std::set<pid_t> ids;
  for (const auto& task : std::filesystem::directory_iterator("/proc/self/task")) {
    ids.insert(std::stoi(task.path().filename()));
  }
  return ids;
}

/// The threads that `action` starts and leaves running.
std::set<pid_t> threads_started_by(const std::function<void()>& action) {
  const std::set<pid_t> before = thread_ids();
  action();
  std::set<pid_t> started = thread_ids();
  std::erase_if(started, [&](pid_t id) { return before.contains(id); });
  return started;
}

/// False if it has not come true in a minute.
bool eventually(const std::function<bool()>& condition) {
  for (int tries = 0; tries < 60'000 && !condition(); ++tries) usleep(1000);
  return condition();
}

TEST(ThreadPool, EveryWorkerTakesPartAndMayCallKernels) {
  const gr::Tensor x = filled(gr::Spec({1 << 18}), 1);
  std::mutex mutex;
  std::set<std::thread::id> loaders;
  const auto all_have_come = [&] {
    const std::lock_guard lock(mutex);
    loaders.insert(std::this_thread::get_id());
    return loaders.size() == 3;
  };
  const auto load = [&](std::int64_t, std::span<float> example) {
    EXPECT_TRUE(eventually(all_have_come));
    example[0] = gr::ops::add(x, x, {}, {.threads = 3}).data<float>()[x.count() - 1];
    EXPECT_EQ(example[0], 2);
    return std::int64_t{0};
  };
  gr::nn::Initializer init;
  gr::nn::Linear model(init, 1, 2);
  const gr::Dataset data{.size = 3, .shape = {1}, .classes = 2, .load = load, .load_ahead = true};
  std::jthread([&] {
    EXPECT_EQ(threads_started_by([&] { gr::evaluate(model, data, 3, {.threads = 3}); }).size(), 2);
  }).join();
}

std::atomic<int> frozen_threads = 0;
std::atomic<bool> thawed = false;

TEST(ThreadPool, NoCallWaitsForAWorkerThatHasNoCore) {
  const Values expected = network({.threads = 1});
  frozen_threads = 0;
  thawed = false;
  const auto usual = std::signal(SIGUSR1, [](int) {
    for (++frozen_threads; !thawed;) usleep(1000);
  });
  std::atomic<bool> is_done = false;
  std::jthread caller([&] {
    for (const pid_t id : threads_started_by([] { network({.threads = 4}); })) {
      tgkill(getpid(), id, SIGUSR1);
    }
    EXPECT_TRUE(eventually([] { return frozen_threads == 3; }));
    EXPECT_TRUE(near(network({.threads = 4}), expected));
    is_done = true;
  });
  EXPECT_TRUE(eventually([&] { return is_done.load(); }));
  thawed = true;
  caller.join();
  std::signal(SIGUSR1, usual);
}

TEST(ThreadPool, EndsWithItsCallerWhoMayStillCallKernels) {
  struct LastCall {
    ~LastCall() { result = network({.threads = 3}); }
    Values& result;
  };
  Values result;
  const std::set<pid_t> before = thread_ids();
  std::jthread([&] {
    thread_local const LastCall after_the_pool{result};
    network({.threads = 3});
  }).join();
  EXPECT_TRUE(near(result, network({.threads = 1})));
  EXPECT_TRUE(eventually([&] { return std::ranges::includes(before, thread_ids()); }));
}

}  // namespace
}  // namespace test
