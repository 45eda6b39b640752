// A layer that is used several times in one step behaves as in PyTorch.
#include <gradine/io/onnx.h>

#include <set>

#include "fuzz/sketch.h"
#include "support/testing.h"

namespace test {
namespace {

gr::Var column(const Values& all) { return gr::parameter(tensor({std::ssize(all), 1}, all)); }

TEST(SharedLayer, BatchNormTakesEachUseInTheOrderOfBuilding) {
  gr::nn::Initializer init;
  gr::nn::BatchNorm norm(init, 1, {.momentum = 0.5, .epsilon = 0});
  const gr::Var first = norm(column({2, 6}));
  const gr::Var second = norm(column({-1, 1}));
  const gr::Var third = norm(column({10, 14}));
  norm.set_training(false);
  const gr::Var evaluated = norm(column({6.5}));
  // The loss reaches them in another order.
  const gr::Var loss = gr::sum(evaluated) + gr::sum(third + first + second);
  auto optimizer = gr::Optimizer::sgd(norm.parameters(), 0);
  EXPECT_NEAR(optimizer.step(loss), 0, 1e-6);
  EXPECT_TRUE(near(values(norm.running_mean), {6.5}, 1e-6));
  EXPECT_TRUE(near(values(norm.running_var), {5.625}, 1e-6));
  optimizer.step(loss);
  EXPECT_TRUE(near(values(norm.running_mean), {6.5 + 6.5 / 8}, 1e-6));
}

TEST(SharedLayer, OneStepLeavesTheStatisticsOfAStepForEachUse) {
  std::vector<Values> results;
  for (const bool together : {true, false}) {
    gr::nn::Initializer init;
    const gr::nn::Sequential model(gr::nn::Conv(init, 3, 8, {1, 1}), gr::nn::BatchNorm(init, 8),
                                   gr::relu, gr::nn::BatchNorm(init, 8));
    const gr::Var a = gr::constant(random(gr::Spec({4, 3, 5, 5}), 1));
    const gr::Var b = gr::constant(random(gr::Spec({2, 3, 7, 3}), 2));
    auto optimizer = gr::Optimizer::sgd(model.parameters(), 0);
    gr::Var loss = gr::constant(0);
    for (const gr::Var& x : {a, a, b}) {
      const gr::Var own = gr::mean(gr::exp(model(x)));
      if (together) {
        loss = loss + own;
      } else {
        optimizer.step(own);
      }
    }
    if (together) optimizer.step(loss);
    Values& state = results.emplace_back();
    for (const auto& [name, var] : model.state()) {
      std::ranges::copy(values(var), std::back_inserter(state));
    }
  }
  EXPECT_TRUE(near(results[0], results[1], 1e-6));
}

TEST(SharedLayer, DropoutDrawsAMaskForEachUseHoweverItIsComputed) {
  gr::nn::Initializer init;
  const gr::nn::Dropout dropout(init);
  const gr::Var w = gr::parameter(filled(gr::Spec({256}), 1));
  gr::Var y = dropout(w);
  for (const int weight : {2, 4}) y = y + weight * dropout(w);
  const Values masks = values(y);
  EXPECT_EQ(std::set(masks.begin(), masks.end()).size(), 8U);

  const gr::Var loss = gr::sum(y);
  const gr::Program program({y, gr::grad(loss, w)});
  program.run();
  EXPECT_EQ(program.output(0).values(), masks);
  EXPECT_EQ(program.output(1).values(), masks);
  auto optimizer = gr::Optimizer::sgd({w}, 0);
  optimizer.step(loss);
  EXPECT_EQ(optimizer.averages(w)[0].values(), masks);
  EXPECT_NE(values(y), masks);
}

TEST(SharedLayer, AGradientKeepsItsMaskFromLaterUses) {
  const gr::Var state = gr::parameter(gr::dropout_state(3));
  const gr::Var w = gr::parameter(filled(gr::Spec({64}), 1));
  const Values first = values(gr::dropout(w, state));
  const gr::Var slope = gr::grad(gr::dropout(w, state), w, w);
  EXPECT_EQ(values(slope), first);
  EXPECT_NE(values(gr::dropout(w, state)), first);
}

TEST(SharedLayer, AStepDependsOnNoUseOutsideItsLoss) {
  const gr::Tensor ones = filled(gr::Spec({64}), 1);
  const gr::Var state = gr::parameter(gr::dropout_state(3));
  const gr::Var w = gr::parameter(ones);
  const gr::Var preview = gr::dropout(w, state);
  auto optimizer = gr::Optimizer::sgd({w}, 0, {.momentum = 0});
  for (int step = 0; step < 3; ++step) {
    const Values expected = gr::ops::dropout(ones, state.storage()).y.values();
    optimizer.step(gr::sum(gr::dropout(w, state) + gr::detach(w)));
    EXPECT_EQ(optimizer.averages(w)[0].values(), expected);
  }
  EXPECT_EQ(values(state), Values({3, 3}));
}

TEST(SharedLayer, MayBeAnOnnxModel) {
  gr::nn::Initializer init;
  gr::nn::Sequential original{gr::nn::BatchNorm(init, 1, {.momentum = 0.5})};
  const gr::io::OnnxModel norm = gr::io::to_onnx(original, {1});
  const gr::Var first = norm(column({2, 6}));
  gr::Optimizer::sgd(norm.parameters(), 0).step(gr::sum(first + norm(column({10, 14}))));
  EXPECT_TRUE(near(values(norm.state()[2].var), {7}, 1e-6)) << norm.state()[2].name;

  const std::string file = fuzz::onnx_from("input f32:-1x64; Dropout $1");
  const gr::io::OnnxModel dropout = gr::io::parse_onnx(std::as_bytes(std::span(file)));
  const gr::Var x = gr::constant(filled(gr::Spec({1, 64}), 1));
  EXPECT_NE(values(dropout(x) - dropout(x)), Values(64, 0));
}

TEST(SharedLayer, FollowsAResize) {
  gr::nn::Initializer init;
  const gr::nn::BatchNorm norm(init, 1, {.momentum = 0.5});
  const gr::Var x = gr::input({2, 1});
  const gr::Var first = norm(x);
  const gr::Var loss = gr::sum(first + norm(x + 4));
  auto optimizer = gr::Optimizer::sgd(norm.parameters(), 0);
  x.write<float>();
  optimizer.step(loss);
  x.resize({3, 1});
  std::ranges::fill(x.write<float>(), 8);
  optimizer.step(loss);
  EXPECT_TRUE(near(values(norm.running_mean), {8.5}, 1e-6));
}

}  // namespace
}  // namespace test
