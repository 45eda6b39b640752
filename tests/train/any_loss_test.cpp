// Layers of several values, and the loop over any tensors.
#include <cmath>

#include "support/testing.h"

namespace test::any_loss {
namespace {

using gr::Var;
using Vars = std::vector<Var>;
namespace nn = gr::nn;

/// From features to two boxes' left edges, and a class.
struct TwoHeads : nn::MultiLayer {
  explicit TwoHeads(nn::Initializer& init)
      : edges(add_child("edges", nn::Linear(init, 2, 2))),
        classes(add_child("classes", nn::Linear(init, 2, 2))) {}

  Vars outputs(const Vars& inputs) const override { return {edges(inputs[0]), classes(inputs[0])}; }

  const nn::Linear& edges;
  const nn::Linear& classes;
};

TEST(Layer, TakesAndGivesSeveralValues) {
  const auto fork = [](const Vars& xs) { return Vars{xs[0], xs[0] * 10}; };
  const auto join = [](const Vars& xs) { return Vars{xs[0] - xs[1]}; };
  const Var x = gr::constant(1);
  const nn::Sequential forks(gr::relu, fork);
  EXPECT_EQ(values(forks.outputs({x}).at(1)), Values{10});
  EXPECT_EQ(values(nn::Sequential(nn::Sequential(gr::relu, forks), join, gr::abs)(x)), Values{9});
  EXPECT_EQ(values(nn::Sequential(join).outputs({x, x + 2}).at(0)), Values{-2});
  EXPECT_TRUE(fails([&] { forks(x); }, {"gives 2 values"}));
  EXPECT_TRUE(fails([&] { nn::Sequential(fork, gr::relu)(x); }, {"takes one value, but got 2"}));
}

TEST(Layer, KeepsTheForwardOfASequentialThatHasItsOwn) {
  struct Doubling : nn::Sequential {
    Var forward(const Var& x) const override { return x * 2; }
  };
  const nn::Sequential model(gr::relu, Doubling());
  EXPECT_EQ(values(model.outputs({gr::constant(1)}).at(0)), Values{2});
  EXPECT_EQ(values(Doubling().outputs({gr::constant(1)}).at(0)), Values{2});
}

TEST(Layer, RmsNormTakesItsAxesFromItsShape) {
  nn::Initializer init;
  const nn::RmsNorm layer(init, {2, 1}, {.epsilon = 0});
  EXPECT_TRUE(near(values(layer(gr::constant(tensor({1, 2, 1}, {1, 7})))), {0.2, 1.4}, 1e-6));
}

struct Detector {
  /// Odd examples have a second box. The others leave its edge and its flag unwritten.
  static gr::TensorDataset data(bool ahead) {
    const auto load = [](std::int64_t index, std::optional<std::uint64_t> seed,
                         std::span<const gr::Tensor> example) {
      const float place = std::sin(index) + static_cast<float>(seed.value_or(0) % 8) / 8;
      example[0].mutable_data<float>()[0] = place;
      example[0].mutable_data<float>()[1] = index % 2;
      for (int box = 0; box <= index % 2; ++box) {
        example[1].mutable_data<double>()[box] = place + box;
        example[2].mutable_data<std::uint8_t>()[box] = 1;
      }
      *example[3].mutable_data<std::int32_t>() = index % 2;
    };
    using enum gr::DType;
    return {
        50, {gr::Spec({2}), gr::Spec({2}, f64), gr::Spec({2}, u8), gr::Spec({}, i32)}, load, ahead};
  }

  gr::Trainer trainer(bool ahead, gr::TrainOptions options) {
    options.context.device = device();
    return {loss, optimizer, data(ahead), options};
  }

  nn::Initializer init;
  nn::Sequential model{nn::BatchNorm(init, 2), TwoHeads(init)};
  gr::Optimizer optimizer = gr::Optimizer::adamw(model.parameters(), 0.1);
  /// One for each example.
  gr::BatchLoss loss = [this](const Vars& batch) {
    const Vars ys = model.outputs({batch[0]});
    const Var errors = gr::abs(ys[0] - batch[1]) * gr::cast(batch[2], gr::DType::f32);
    return gr::sum(errors, {1}) +
           gr::cross_entropy(ys[1], batch[3], {.reduction = gr::LossReduction::none});
  };
};

TEST(AnyLoss, LearnsFromSeveralTensorsAndIsEvaluated) {
  Detector run;
  const auto error = [&](std::int64_t batch) {
    return gr::evaluate(run.model, run.loss, Detector::data(false), batch, {.device = device()});
  };
  const double before = error(50);
  EXPECT_NEAR(error(16), before, 1e-6);
  run.trainer(false, {.batch = 25, .steps = 60, .schedule = gr::cosine(0.1, 60)}).run();
  EXPECT_LT(error(16), before / 4);
}

TEST(AnyLoss, GivesTheSameBitsWhenItLoadsAheadOrIsTakenUp) {
  Detector plain;
  Detector broken;
  for (Detector* run : {&plain, &broken}) run->optimizer.set_options({.accumulation = 2});
  plain.trainer(false, {.batch = 10, .steps = 8}).run();
  broken.trainer(true, {.batch = 10, .steps = 3}).run();
  broken.trainer(true, {.batch = 10, .steps = 8, .first_step = 3}).run();
  EXPECT_EQ(plain.optimizer.counters().steps, 4);
  for (std::size_t i = 0; const nn::NamedVar& entry : plain.model.state()) {
    EXPECT_EQ(values(entry.var), values(broken.model.state()[i++].var)) << entry.name;
  }
}

TEST(AnyLoss, FitsTheStatisticsToTheAveragedWeights) {
  nn::Initializer init;
  const nn::Linear first(init, 1, 1);
  const nn::BatchNorm norm(init, 1);
  gr::Optimizer optimizer = gr::Optimizer::sgd({first.bias}, 1, {.momentum = 0});
  optimizer.set_options({.ema_decay = 0.5});
  const auto loss = [&](const Vars& batch) { return first(batch[0]) + norm(first(batch[0])) * 0; };
  gr::Trainer trainer(loss, optimizer, {2, {gr::Spec({1})}, [](auto...) {}},
                      {.batch = 2, .steps = 2});
  trainer.run();
  const double trained = values(norm.running_mean)[0];
  optimizer.use_ema();
  trainer.fit_statistics();
  EXPECT_NEAR(values(norm.running_mean)[0], trained + 0.5, 1e-6);
}

TEST(AnyLoss, RefusesWhatItWouldIgnore) {
  Detector run;
  const auto other = [](const Var& logits, const Var&) { return logits; };
  EXPECT_TRUE(
      fails([&] { run.trainer(false, {.batch = 5, .steps = 1, .loss = other}); }, {"BatchLoss"}));
  gr::TensorDataset data = Detector::data(false);
  data.tensors[0] = gr::Spec({2, 3}, gr::DType::f32, "ba");
  EXPECT_TRUE(fails([&] { gr::evaluate(run.model, run.loss, data); }, {"row-major"}));
}

}  // namespace
}  // namespace test::any_loss
