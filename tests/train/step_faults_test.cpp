// What a step must not do to the weights.
#include "support/testing.h"

namespace test {
namespace {

TEST(Step, ChangesNothingForAGradientThatIsNotFinite) {
  const gr::Var w = gr::parameter(tensor({2}, {0, 4}));
  gr::Optimizer optimizer = gr::Optimizer::sgd({w}, 0.1);
  EXPECT_TRUE(fails<gr::Diverged>([&] { optimizer.step(gr::sum(gr::sqrt(w))); },
                                  {"the loss is 2, but its gradients are not finite"}));
  EXPECT_TRUE(near(values(w), {0, 4}));
}

TEST(Step, RefusesALossThatReachesNoParameter) {
  const gr::Var w = gr::parameter(tensor({2}, {1, 2}));
  gr::Optimizer optimizer = gr::Optimizer::sgd({w}, 0.1);
  EXPECT_TRUE(fails<gr::InvalidArgument>([&] { optimizer.step(gr::sum(gr::detach(w))); },
                                         {"depends on none"}));
}

/// AdamW's first step under any constant gradient is the rate.
TEST(Step, CountsOnlyAParametersOwnUpdatesForAdamW) {
  const gr::Var early = gr::parameter(tensor({1}, {1}));
  const gr::Var late = gr::parameter(tensor({1}, {1}));
  gr::Optimizer optimizer = gr::Optimizer::adamw({early, late}, 0.01, {.weight_decay = 0});
  const gr::Var first = gr::sum(early);
  for (int step = 0; step < 50; ++step) optimizer.step(first);
  EXPECT_EQ(optimizer.record(late).skipped, 50);
  optimizer.step(gr::sum(late));
  EXPECT_TRUE(near(values(late), {0.99}, 1e-6));
}

TEST(Step, KeepsWhatWasWrittenOverTheMovingAverages) {
  const gr::Var written = gr::parameter(tensor({1}, {0}));
  const gr::Var other = gr::parameter(tensor({1}, {0}));
  gr::Optimizer optimizer = gr::Optimizer::sgd({written, other}, 1, {.momentum = 0});
  optimizer.set_options({.ema_decay = 0.5});
  const gr::Var loss = gr::sum(written + other);
  for (int step = 0; step < 2; ++step) optimizer.step(loss);
  optimizer.use_ema();
  written.write<float>()[0] = 7;
  optimizer.use_ema(false);
  EXPECT_TRUE(near(values(written), {7}));
  EXPECT_TRUE(near(values(other), {-2}));
}

}  // namespace
}  // namespace test
