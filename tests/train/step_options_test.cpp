// Clipping, accumulation, the moving average, and groups of parameters.
#include <cmath>

#include "support/testing.h"

namespace test::stepping {
namespace {

using gr::Optimizer;
using gr::Var;

/// Plain descent from 0 at a rate of 1, on a loss whose gradients are given at each step.
struct Descent {
  explicit Descent(const gr::StepOptions& options) { optimizer.set_options(options); }

  Values step(const Values& gradients) {
    std::ranges::copy(gradients, slopes.write<double>().begin());
    optimizer.step(loss);
    return weights();
  }
  Values weights() const { return {values(a)[0], values(b)[0]}; }

  Var a = gr::parameter(tensor({1}, {0}));
  Var b = gr::parameter(tensor({1}, {0}));
  Var slopes = gr::input({2});
  /// At 16 bits, the first product has 16-bit gradients.
  Var loss = gr::sum(gr::concat({a, b}) * 1 * slopes);
  Optimizer optimizer = Optimizer::sgd({a, b}, 1, {.momentum = 0});
};

TEST(StepOptions, ClipByTheNormOfAllGradients) {
  Descent run({.max_gradient_norm = 1});
  EXPECT_TRUE(std::isnan(run.optimizer.gradient_norm()));
  EXPECT_TRUE(near(run.step({3, -4}), {-0.6, 0.8}, 1e-6));
  EXPECT_EQ(run.optimizer.gradient_norm(), 5);
  EXPECT_TRUE(near(run.step({0.5, 0}), {-1.1, 0.8}, 1e-6));
  // Their squares are beyond f32.
  EXPECT_TRUE(near(run.step({-3e30, 4e30}), {-0.5, 0}, 1e-6));
}

TEST(StepOptions, AGradientThatCannotBeClippedChangesNothing) {
  Descent run({.max_gradient_norm = 1, .accumulation = 2});
  EXPECT_TRUE(fails<gr::Diverged>([&] { run.optimizer.step(gr::sum(gr::sqrt(run.a))); },
                                  {"its gradients are not finite"}));
  EXPECT_EQ(run.step({1, 0}), Values({0, 0}));
  EXPECT_EQ(run.step({0, 0}), Values({-0.5, 0}));
}

TEST(StepOptions, AccumulateAndThenClipTheMean) {
  Descent run({.max_gradient_norm = 1, .accumulation = 2});
  for (int update = 0; update < 2; ++update) {
    const Values before = run.weights();
    EXPECT_EQ(run.step({100, 0}), before);
    EXPECT_TRUE(near(run.step({-94, 8}), {before[0] - 0.6, before[1] - 0.8}, 1e-6));
    EXPECT_EQ(run.optimizer.gradient_norm(), 5);
    EXPECT_EQ(run.optimizer.counters().steps, update + 1);
  }
}

TEST(StepOptions, AccumulateOverSeveralLossesAndCanEndEarly) {
  Descent run({.accumulation = 5});
  run.optimizer.set_weight_decay({run.b}, 0.5);
  run.optimizer.step(gr::sum(run.b * 4));
  run.optimizer.set_options({});
  run.optimizer.step(gr::sum(run.a * 2));
  EXPECT_EQ(run.weights(), Values({-1, -2}));
  // What no step of an update reaches does not decay.
  run.optimizer.set_options({.accumulation = 2});
  for (int step = 0; step < 2; ++step) run.optimizer.step(gr::sum(run.a));
  EXPECT_EQ(run.weights(), Values({-2, -2}));
}

TEST(StepOptions, LeaveOutABatchThatOverflowsF16AndClipWithoutTheScale) {
  const gr::Scope scope({.precision = gr::Precision::f16, .device = device()});
  Descent run({.max_gradient_norm = 1, .accumulation = 2});
  run.step({3, 1});
  EXPECT_EQ(run.step({1000, 0}), Values({0, 0}));
  EXPECT_EQ(run.optimizer.counters().accumulated, 1);
  EXPECT_TRUE(near(run.step({3, 7}), {-0.6, -0.8}, 1e-6));
  run.optimizer.set_options({.max_gradient_norm = 1});
  EXPECT_TRUE(near(run.step({-3, -4}), {0, 0}, 1e-6));
}

TEST(StepOptions, AverageTheWeightsAfterEachUpdate) {
  Descent run({.ema_decay = 0.75});
  run.step({-4, 4});
  run.step({-4, 0});
  run.optimizer.use_ema();
  run.optimizer.use_ema();
  EXPECT_EQ(run.weights(), Values({5, -4}));
  EXPECT_TRUE(fails([&] { run.step({0, 0}); }, {"use_ema(false)"}));
  run.optimizer.use_ema(false);
  EXPECT_EQ(run.step({-1, 0}), Values({9, -4}));
  EXPECT_EQ(run.optimizer.record(run.a).ema.values(), Values{6});

  run.optimizer.set_options({});
  EXPECT_FALSE(run.optimizer.record(run.a).ema);
  EXPECT_TRUE(fails([&] { run.optimizer.use_ema(); }, {"ema_decay"}));
}

TEST(StepOptions, KeepAnAverageFinerThanItsParameter) {
  const Var w = gr::parameter(tensor({1}, {0}, {}, gr::DType::bf16));
  Optimizer optimizer = Optimizer::sgd({w}, 1, {.momentum = 0});
  optimizer.set_options({.ema_decay = 1 - 0x1p-10});
  for (int step = 0; step < 2; ++step) optimizer.step(gr::sum(-w));
  optimizer.use_ema();
  optimizer.use_ema(false);
  EXPECT_EQ(optimizer.record(w).ema.values(), Values{1 + 0x1p-10});
  EXPECT_EQ(values(w), Values{2});
}

TEST(StepOptions, GiveGroupsTheirOwnDecay) {
  const Var a = gr::parameter(tensor({1}, {1}));
  const Var b = gr::parameter(tensor({1}, {1}));
  const Var loss = gr::sum(a + b) * 0;
  Optimizer optimizer = Optimizer::adamw({a, b}, 1, {.weight_decay = 0.5});
  optimizer.step(loss);
  optimizer.set_weight_decay({b}, 0);
  optimizer.step(loss);
  EXPECT_EQ(values(gr::concat({a, b})), Values({0.25, 0.5}));
}

TEST(StepOptions, RefuseValuesOutOfRange) {
  Descent run({.accumulation = 3});
  Optimizer& optimizer = run.optimizer;
  EXPECT_TRUE(fails([&] { optimizer.set_options({.max_gradient_norm = 0}); }, {"norm is 0"}));
  EXPECT_TRUE(fails([&] { optimizer.set_options({.max_gradient_norm = kNan}); }, {"norm is nan"}));
  EXPECT_TRUE(fails([&] { optimizer.set_options({.accumulation = 0}); }, {"accumulation is 0"}));
  EXPECT_TRUE(fails([&] { optimizer.set_options({.ema_decay = 1}); }, {"ema_decay is 1"}));
  EXPECT_TRUE(fails([&] { optimizer.set_weight_decay({run.a}, -1); }, {"decay is -1"}));
  EXPECT_TRUE(fails([&] { optimizer.set_record(run.a, {.ema = tensor({}, {1})}); }, {"ema has"}));
  EXPECT_EQ(optimizer.options().accumulation, 3);
}

TEST(Workers, ClipAccumulateAndAverageWhatTheExchangeLeaves) {
  const gr::StepOptions options{.max_gradient_norm = 1, .accumulation = 2, .ema_decay = 0.5};
  Descent alone(options);
  Descent worker(options);
  // The other worker's gradients are all 2.
  worker.optimizer.set_exchange({.ready = [](std::size_t, const gr::Tensor& gradient) {
    *gradient.mutable_data<float>() = (*gradient.data<float>() + 2) / 2;
  }});
  for (const double own : {4, 10, -6, 0}) {
    EXPECT_EQ(worker.step({own, 0}), alone.step({(own + 2) / 2, 1}));
  }
  EXPECT_EQ(worker.optimizer.record(worker.a).ema.values(),
            alone.optimizer.record(alone.a).ema.values());
}

}  // namespace
}  // namespace test::stepping
