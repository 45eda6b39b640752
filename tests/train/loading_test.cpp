// Which examples a trainer loads, and when.
#include <chrono>
#include <map>
#include <mutex>
#include <set>
#include <thread>

#include "support/testing.h"

namespace test {
namespace {

/// A linear model on examples that show their seeds.
struct Seeded {
  gr::Dataset data(bool ahead) {
    return {.size = 20,
            .shape = {2},
            .classes = 2,
            .load = [](std::int64_t, std::span<float>) { return -1; },
            .load_varied =
                [this](std::int64_t index, std::uint64_t seed, std::span<float> example) {
                  const std::lock_guard lock(mutex);
                  seeds[index].insert(seed);
                  if (index == broken) throw gr::FileError("it is gone");
                  example[0] = static_cast<float>(index) / 20;
                  example[1] = static_cast<float>(seed % 100) / 100;
                  return index % 2;
                },
            .load_ahead = ahead};
  }

  Values train(bool ahead, const gr::TrainOptions& options) {
    gr::Trainer(model, optimizer, data(ahead), options).run();
    return values(model.weight);
  }

  std::size_t examples_seen() {
    const std::lock_guard lock(mutex);
    return seeds.size();
  }

  gr::nn::Initializer init;
  gr::nn::Linear model{init, 2, 2};
  gr::Optimizer optimizer = gr::Optimizer::sgd(model.parameters(), 0.1);
  std::mutex mutex;
  std::map<std::int64_t, std::set<std::uint64_t>> seeds;
  std::int64_t broken = -1;
};

TEST(Loading, DependsOnSeedEpochAndIndexAlone) {
  Seeded plain;
  const Values weights = plain.train(false, {.batch = 5, .steps = 40});
  for (const auto& [index, seeds] : plain.seeds) EXPECT_EQ(seeds.size(), 10U);
  for (const int threads : {1, 3, 8}) {
    EXPECT_EQ(Seeded().train(true, {.batch = 5, .steps = 40, .context = {.threads = threads}}),
              weights);
  }
  Seeded in_two;
  in_two.train(true, {.batch = 5, .steps = 13});
  EXPECT_EQ(in_two.train(true, {.batch = 5, .steps = 40, .first_step = 13}), weights);

  Seeded divided;
  for (const int worker : {0, 1, 2}) {
    divided.train(false, {.batch = 10, .steps = 20, .worker = worker, .workers = 3});
  }
  EXPECT_EQ(divided.seeds, plain.seeds);
  EXPECT_NE(Seeded().train(false, {.batch = 5, .steps = 40, .seed = 1}), weights);
}

TEST(Loading, RunsOneBatchAheadAndNoFurther) {
  Seeded run;
  gr::Trainer trainer(run.model, run.optimizer, run.data(true), {.batch = 5, .steps = 4});
  trainer.step();
  for (int wait = 0; wait < 6000 && run.examples_seen() < 10; ++wait) {
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
  std::this_thread::sleep_for(std::chrono::milliseconds(20));
  EXPECT_EQ(run.examples_seen(), 10U);
}

TEST(Loading, AFailureReachesTheCaller) {
  Seeded run;
  run.broken = 7;
  EXPECT_TRUE(fails<gr::FileError>([&] { run.train(true, {.batch = 2, .steps = 10}); }, {"gone"}));
  EXPECT_TRUE(
      fails([&] { run.train(true, {.batch = 2, .steps = 1, .workers = 3}); }, {"workers is 3"}));
  EXPECT_TRUE(fails([&] { run.train(true, {.batch = 2, .steps = 1, .first_step = 2}); },
                    {"first_step is 2"}));
}

}  // namespace
}  // namespace test
