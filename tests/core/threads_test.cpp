#include <sys/wait.h>
#include <unistd.h>

#include <cfenv>
#include <filesystem>
#include <thread>

#include "network.h"

namespace test {
namespace {

using gr::Spec;
namespace ops = gr::ops;

/// Starts a `std::thread` for each job, and counts them.
gr::Context own_pool(int threads, int& jobs) {
  return {.threads = threads,
          .parallel_for = [&jobs](int count, const std::function<void(int)>& job) {
            std::vector<std::jthread> team;
            team.reserve(count);
            for (int i = count - 1; i >= 0; --i) team.emplace_back(job, i);
            jobs += count;
          }};
}

std::ptrdiff_t threads_in_process() {
  return std::distance(std::filesystem::directory_iterator("/proc/self/task"), {});
}

TEST(Threads, AnyCountGivesTheSameBits) {
  const Values expected = network({.threads = 1});
  for (const int threads : {2, 5, 64}) EXPECT_TRUE(near(network({.threads = threads}), expected));
}

TEST(Threads, TheCallersPoolGivesTheSameBits) {
  int jobs = 0;
  EXPECT_TRUE(near(network(own_pool(3, jobs)), network({.threads = 1})));
  EXPECT_GT(jobs, 30);
}

TEST(Threads, WithTheCallersPoolNoneIsStarted) {
  const std::ptrdiff_t before = threads_in_process();
  network({.threads = 100, .parallel_for = [](int count, const std::function<void(int)>& job) {
             for (int i = 0; i < count; ++i) job(i);
           }});
  EXPECT_LE(threads_in_process(), before);
}

TEST(Threads, SmallProblemsRunInline) {
  int jobs = 0;
  ops::relu(random(Spec({1000})), {}, own_pool(4, jobs));
  ops::conv(random(Spec({1, 3, 8, 8})), random(Spec({4, 3, 3, 3})), {}, {}, {}, own_pool(4, jobs));
  EXPECT_EQ(jobs, 0);
}

TEST(Threads, WorkersTakeTheCallersRoundingMode) {
  const gr::Tensor a = filled(Spec({1 << 18}), 1);
  const gr::Tensor tiny = tensor({}, {1e-20});
  const gr::Context pool{.threads = 2, .parallel_for = [](int count, const auto& job) {
                           std::jthread([&] {
                             std::fesetround(FE_TONEAREST);
                             for (int i = 0; i < count; ++i) job(i);
                             EXPECT_EQ(std::fegetround(), FE_TONEAREST);
                           }).join();
                         }};
  std::fesetround(FE_UPWARD);
  const gr::Tensor sum = ops::add(a, tiny, {}, pool);
  std::fesetround(FE_TONEAREST);
  EXPECT_TRUE(near(sum.values(), Values(a.count(), 1 + 0x1p-23)));
}

TEST(Threads, AForkedChildDoesNotHang) {
  const Values expected = network({.threads = 2});
  const pid_t child = fork();
  if (child == 0) {
    alarm(60);
    _exit(network({.threads = 2}) == expected ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
}

TEST(Threads, BadContextsAreRefused) {
  const gr::Tensor x = random(Spec({1 << 18}));
  const gr::Context idle{.threads = 2, .parallel_for = [](int, const auto&) {}};
  EXPECT_TRUE(fails([&] { ops::relu(x, {}, {.threads = -1}); }, {"threads is -1"}));
  EXPECT_TRUE(fails([&] { ops::relu(x, {}, idle); }, {"without running its jobs"}));
}

}  // namespace
}  // namespace test
