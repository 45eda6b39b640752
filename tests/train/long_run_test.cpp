// Memory stays flat, however long the training.
#include "support/allocations.h"
#include "support/testing.h"

namespace test {
namespace {

constexpr int kLongRun = 5000;

gr::nn::Sequential tiny_cnn() {
  gr::nn::Initializer init;
  return gr::nn::Sequential(
      gr::nn::Conv(init, 1, 2, {3, 3}), gr::nn::BatchNorm(init, 2),
      [](const gr::Var& x) { return gr::flatten(gr::max_pool(gr::relu(x), {.kernel = 2})); },
      gr::nn::Dropout(init), gr::nn::Linear(init, 2, 2));
}

/// Takes the steps, of which the first tenth may fill caches. The heap's least block is 32 bytes,
/// so one that was lost at each of the others would add 144,000.
void expect_flat_memory(const std::function<void(int)>& step) {
  gr::release_cached_memory();  // Blocks that earlier tests left would hide a leak when they go.
  int taken = 0;
  while (taken < kLongRun / 10) step(taken++);
  const std::int64_t settled = heap_bytes();
  while (taken < kLongRun) step(taken++);
  EXPECT_LT(heap_bytes() - settled, 32'000);

  const std::vector<char> noticed(64'000);
  EXPECT_GT(heap_bytes() - settled, 32'000);
}

TEST(LongRun, OfATrainerThatLoadsAheadAndEvaluatesKeepsItsMemory) {
  const auto load = [](std::int64_t index, std::span<float> example) {
    std::ranges::fill(example, index % 2);
    return index % 2;
  };
  const gr::Dataset data{
      .size = 40, .shape = {1, 4, 4}, .classes = 2, .load = load, .load_ahead = true};
  gr::nn::Sequential model = tiny_cnn();
  gr::Optimizer optimizer = gr::Optimizer::adamw(model.parameters(), 0.01);
  gr::Trainer trainer(model, optimizer, data,
                      {.batch = 4, .steps = kLongRun, .schedule = gr::cosine(0.01, kLongRun)});
  expect_flat_memory([&](int step) {
    trainer.step();
    if (step % 100 == 0) gr::evaluate(model, data, 16);
  });
  EXPECT_TRUE(trainer.done());
}

TEST(LongRun, OfTheCallersLoopThatResizesAndReadsKeepsItsMemory) {
  const gr::nn::Sequential model = tiny_cnn();
  const gr::Var x = gr::input({2, 1, 4, 4});
  const gr::Var y = model(x);
  const gr::Var loss = gr::mean(y * y);
  gr::Optimizer optimizer = gr::Optimizer::sgd(model.parameters(), 0.01);
  expect_flat_memory([&](int step) {
    x.resize({2 + step / 50 % 2, 1, 4, 4});
    x.write<float>()[step % 32] = static_cast<float>(step % 7);
    optimizer.step(loss);
    if (step % 10 == 0) values(gr::max(y));
  });
  EXPECT_EQ(optimizer.counters().steps, kLongRun);
}

}  // namespace
}  // namespace test
