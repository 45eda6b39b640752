// After training, running statistics are those of the final weights, whatever the momentum.
#include "support/testing.h"

namespace test {
namespace {

constexpr std::int64_t kExamples = 24;

/// Example i is {i, 1000 - 2i}.
gr::Dataset ramps() {
  return {kExamples, {2}, 2, [](std::int64_t index, std::span<float> example) {
            example[0] = static_cast<float>(index);
            example[1] = static_cast<float>(1000 - 2 * index);
            return index % 2;
          }};
}

TEST(FittedStatistics, AreThoseOfTheDataAtAnyMomentum) {
  for (const double momentum : {0.0, 0.01, 0.9}) {
    gr::nn::Initializer init;
    const gr::nn::BatchNorm norm(init, 2, {.momentum = momentum});
    gr::nn::Sequential model(norm, gr::nn::Linear(init, 2, 2));
    gr::Optimizer optimizer = gr::Optimizer::sgd(model.parameters(), 0.1);
    gr::Trainer(model, optimizer, ramps(), {.batch = 4, .steps = 3}).run();
    const double variance = (kExamples * kExamples - 1) / 12.0;
    EXPECT_TRUE(near(values(norm.running_mean), {11.5, 977}, 1e-3));
    EXPECT_TRUE(near(values(norm.running_var), {variance, 4 * variance}, 1e-2));
  }
}

TEST(FittedStatistics, FollowTheWeightsBeforeEachCallbackAndLeaveFrozenNormsAlone) {
  gr::nn::Initializer init;
  const gr::nn::Linear first(init, 2, 3);
  const gr::nn::BatchNorm norm(init, 3, {.momentum = 0});
  gr::nn::BatchNorm frozen(init, 3);
  frozen.set_training(false);
  gr::nn::Sequential model(first, norm, frozen, gr::nn::Linear(init, 3, 2));
  gr::Optimizer optimizer = gr::Optimizer::adamw(model.parameters(), 0.01);
  int epochs = 0;
  const auto check = [&](const gr::Progress&) {
    const gr::Var mean = first(gr::constant(tensor({1, 2}, {11.5, 977})));
    EXPECT_TRUE(near(values(norm.running_mean), values(mean), 1e-3));
    ++epochs;
  };
  gr::Trainer(model, optimizer, ramps(), {.batch = 8, .steps = 9}).run({.after_epoch = check});
  EXPECT_EQ(epochs, 3);
  EXPECT_EQ(values(frozen.running_var), Values(3, 1));
}

}  // namespace
}  // namespace test
