#include <cmath>
#include <set>

#include "support/testing.h"

namespace test {
namespace {

using gr::DType;
using gr::Optimizer;
using gr::Var;
namespace nn = gr::nn;

/// The parameter after each of three steps down w², from w = 1.
Values descend(const std::function<Optimizer(const Var&)>& make) {
  const Var w = gr::parameter(tensor({1}, {1}, {}, DType::f64));
  const Var loss = gr::matmul(w, w);
  Optimizer optimizer = make(w);
  Values path;
  while (path.size() < 3) {
    optimizer.step(loss);
    path.push_back(values(w)[0]);
  }
  return path;
}

TEST(Optimizer, TakesPyTorchsSteps) {
  EXPECT_TRUE(near(descend([](const Var& w) { return Optimizer::sgd({w}, 0.1); }),
                   {0.8, 0.46, 0.062}, 1e-12));
  EXPECT_TRUE(near(descend([](const Var& w) {
                     return Optimizer::sgd({w}, 0.1, {.weight_decay = 0.5, .nesterov = true});
                   }),
                   {0.525, 0.073125, -0.250171875}, 1e-12));
  EXPECT_TRUE(near(descend([](const Var& w) { return Optimizer::adamw({w}, 0.1); }),
                   {0.8990000005, 0.79851902716852, 0.69891118315823}, 1e-12));
}

TEST(Optimizer, RefusesWhatItCannotTrain) {
  const Var w = gr::parameter(tensor({2}, {1, 2}));
  EXPECT_TRUE(fails([&] { Optimizer::sgd({}, 0.1); }, {"at least one"}));
  EXPECT_TRUE(fails([&] { Optimizer::sgd({w, w}, 0.1); }, {"twice"}));
  EXPECT_TRUE(fails([&] { Optimizer::sgd({w, gr::relu(w)}, 0.1); }, {"number 1"}));
  EXPECT_TRUE(fails([&] { Optimizer::sgd({w}, NAN); }, {"rate is nan"}));
  EXPECT_TRUE(fails([&] { Optimizer::adamw({w}, 0.1, {.beta2 = 1}); }, {"beta2 is 1"}));
  EXPECT_TRUE(fails([&] { Optimizer::sgd({w}, 0.1).step(w); }, {"shape [2]"}));
}

TEST(Optimizer, OnlyAStepWithAFiniteLossAdvancesState) {
  nn::Initializer init;
  const nn::BatchNorm norm(init, 1, {.momentum = 0.5});
  const Var x = gr::input({2, 1});
  const Var loss = gr::sum(norm(x));
  Optimizer optimizer = Optimizer::sgd(norm.parameters(), 1);
  const auto state = [&] {
    return Values{values(norm.bias)[0], values(norm.running_mean)[0], values(norm.running_var)[0]};
  };

  std::ranges::copy(Values{2, INFINITY}, x.write<float>().begin());
  EXPECT_TRUE(fails<gr::Diverged>([&] { optimizer.step(loss); }, {"loss is", "nan"}));
  x.write<float>()[1] = 6;
  gr::grad(loss, x).read<float>();
  loss.read<float>();
  EXPECT_TRUE(near(state(), {0, 0, 1}));
  optimizer.step(loss);
  EXPECT_TRUE(near(state(), {-2, 2, 4.5}, 1e-6));
  EXPECT_EQ(optimizer.counters().steps, 1);
}

TEST(Optimizer, ScalesTheLossInF16) {
  const gr::Scope scope({.precision = gr::Precision::f16, .device = device()});
  const Var w = gr::parameter(tensor({1}, {1}));
  const Var factor = gr::input({1});
  // The gradient passes through f16 as factor², which is 0 there without scaling.
  const Var loss = gr::matmul(gr::reshape(gr::matmul(gr::relu(w), factor), {1}), factor);
  Optimizer optimizer = Optimizer::sgd({w}, 0x1p26, {.momentum = 0});
  factor.write<float>()[0] = 0x1p-14F;
  optimizer.step(loss);
  EXPECT_TRUE(near(values(w), {0.75}));
  EXPECT_EQ(w.dtype(), DType::f32);

  const double scale = optimizer.counters().loss_scale;
  factor.write<float>()[0] = 100;
  optimizer.step(loss);
  EXPECT_TRUE(near(values(w), {0.75}));
  EXPECT_EQ(optimizer.counters().loss_scale, scale / 2);
  EXPECT_EQ(optimizer.counters().steps, 1);
}

TEST(Optimizer, ShowsAnExchangeTheGradientsWithoutTheLossScale) {
  const gr::Scope scope({.precision = gr::Precision::f16, .device = device()});
  for (const DType dtype : {DType::f32, DType::f16}) {
    const Var w = gr::parameter(tensor({1}, {1}, {}, dtype));
    const Var factor = gr::input({1});
    const Var loss = gr::matmul(gr::reshape(gr::matmul(gr::relu(w), factor), {1}), factor);
    Optimizer optimizer = Optimizer::sgd({w}, 0x1p26, {.momentum = 0});
    Values seen;
    optimizer.set_exchange(
        {.ready = [&](std::size_t, const gr::Tensor& gradient) { seen = gradient.values(); }});
    factor.write<float>()[0] = 0x1p-14F;
    optimizer.step(loss);
    EXPECT_EQ(seen, Values{0x1p-28});
    EXPECT_EQ(values(w), Values{0.75});
    factor.write<float>()[0] = 100;
    optimizer.step(loss);
    EXPECT_EQ(seen, Values{kInfinity});
    EXPECT_EQ(values(w), Values{0.75});
  }
}

TEST(Optimizer, LeavesAloneWhatTheLossDoesNotReach) {
  const Var a = gr::parameter(tensor({1}, {1}));
  const Var b = gr::parameter(tensor({1}, {1}));
  Optimizer optimizer = Optimizer::sgd({a, b}, 0.25, {.weight_decay = 1});
  optimizer.step(gr::sum(a + b));
  optimizer.step(gr::sum(a + gr::detach(b)));
  EXPECT_TRUE(near(values(a), {-0.325}, 1e-6));
  EXPECT_EQ(values(b), Values{0.5});
  EXPECT_EQ(optimizer.averages(b)[0].values(), Values{2});
}

TEST(Schedule, WarmsUpAndThenFallsAlongACosine) {
  const gr::Schedule schedule = gr::warm_up(3, gr::cosine(8, 3));
  Values rates;
  for (int step = 0; step < 8; ++step) rates.push_back(schedule(step));
  EXPECT_TRUE(near(rates, {2, 4, 6, 8, 6, 2, 0, 0}, 1e-12));
  EXPECT_TRUE(fails([] { gr::cosine(1, 0); }, {"steps is 0"}));
}

nn::Sequential classifier(DType dtype = DType::f32) {
  nn::Initializer init(1, dtype);
  return nn::Sequential(
      nn::Conv(init, 1, 4, {3}, {.padding = 1}, nn::Bias::without), nn::BatchNorm(init, 4),
      [](const Var& x) { return gr::relu(x); }, nn::ConvTranspose(init, 4, 4, {2}, {.groups = 2}),
      nn::GroupNorm(init, 4, {.groups = 2}), nn::LayerNorm(init, {4, 5}),
      [](const Var& x) { return gr::flatten(x); }, nn::Linear(init, 20, 4));
}

/// The class is the position that is bright.
gr::Dataset bright_spots(std::int64_t size, std::vector<std::int64_t>* loaded = nullptr) {
  return {size, {1, 4}, 4, [=](std::int64_t index, std::span<float> example) {
            if (loaded != nullptr) loaded->push_back(index);
            for (int i = 0; i < 4; ++i) example[i] = i == index % 4 ? 1 : std::sin(index + i) / 4;
            return index % 4;
          }};
}

TEST(Layer, NamesItsStateAsPyTorchDoes) {
  const nn::Sequential model = classifier();
  std::string names;
  for (const auto& [name, var] : model.state()) names += name + to_string(var.shape()) + " ";
  EXPECT_EQ(names,
            "0.weight[4, 1, 3] 1.weight[4] 1.bias[4] 1.running_mean[4] 1.running_var[4] "
            "3.weight[4, 2, 2] 3.bias[4] 4.weight[4] 4.bias[4] 5.weight[4, 5] 5.bias[4, 5] "
            "7.weight[4, 20] 7.bias[4] ");
  EXPECT_EQ(model.parameters().size(), 11U);
}

TEST(Layer, RefusesANameThatItHasAlready) {
  struct Open : nn::Sequential {
    using Layer::add_child, Layer::add_parameter, Layer::add_state;
  } layer;
  const gr::Tensor one = tensor({1}, {1});
  layer.add_parameter("a", one);
  layer.add_state("b", one);
  layer.add_child("c", nn::Function(gr::relu));
  EXPECT_TRUE(fails([&] { layer.add_state("a", one); }, {"named 'a'"}));
  EXPECT_TRUE(fails([&] { layer.add_child("b", nn::Function(gr::relu)); }, {"named 'b'"}));
  EXPECT_TRUE(fails([&] { layer.add_parameter("c", one); }, {"named 'c'"}));
  EXPECT_EQ(layer.state().size(), 2U);
}

TEST(Layer, LayerNormTakesItsAxesFromItsShape) {
  nn::Initializer init;
  const nn::LayerNorm layer(init, {2, 1}, {.axis = 0, .epsilon = 3});
  EXPECT_TRUE(near(values(layer(gr::constant(tensor({2, 2, 1}, {0, 2, 10, 12})))),
                   {-0.5, 0.5, -0.5, 0.5}, 1e-6));
}

TEST(Layer, DropoutDrawsANewMaskAtEachStepAndNoneInEvaluation) {
  nn::Initializer init;
  nn::Dropout dropout(init);
  const Var w = gr::parameter(filled(gr::Spec({64}), 1));
  const Var y = dropout(w);
  const Values first = values(y);
  Optimizer::sgd({w}, 0.25).step(gr::sum(y));
  for (std::size_t i = 0; i < first.size(); ++i) EXPECT_EQ(w.read<float>()[i], 1 - first[i] / 4);
  std::ranges::fill(w.write<float>(), 1);
  EXPECT_NE(values(y), first);
  dropout.set_training(false);
  EXPECT_EQ(dropout(w), w);
}

TEST(Layer, AWholeModelAgreesWithFiniteDifferences) {
  const nn::Sequential model = classifier(DType::f64);
  EXPECT_TRUE(passed(gr::check::gradients([&](const auto& x) { return model(x[0]); },
                                          {random(gr::Spec({6, 1, 4}, DType::f64))})));
}

TEST(Trainer, LearnsAtEveryPrecisionAndPlansOnlyItsFirstStep) {
  using enum gr::Precision;
  for (const gr::Precision precision : {high, normal, f16, bf16}) {
    int plans = 0;
    const gr::Context context{
        .precision = precision, .device = device(), .observer = [&](const gr::Event& event) {
          plans += static_cast<int>(event.kind == gr::Event::Kind::plan);
        }};
    nn::Sequential model = classifier();
    Optimizer optimizer = Optimizer::adamw(model.parameters(), 0.02);
    gr::Trainer trainer(model, optimizer, bright_spots(50),
                        {.batch = 16, .steps = 40, .context = context});
    while (optimizer.counters().steps == 0) trainer.step();
    plans = 0;
    // The last step also fits the statistics, which is another program.
    while (trainer.progress().step < 39) trainer.step();
    EXPECT_EQ(plans, 0) << to_string(precision);
    trainer.run();
    EXPECT_TRUE(fails([&] { trainer.step(); }, {"all of its 40 steps"}));
    const gr::Metrics metrics = gr::evaluate(model, bright_spots(101), 16, context);
    EXPECT_EQ(metrics.accuracy, 1) << to_string(precision);
    EXPECT_LT(metrics.loss, 0.1);
  }
}

TEST(Trainer, ShufflesEachEpochAndCallsBack) {
  nn::Sequential model = classifier();
  Optimizer optimizer = Optimizer::sgd(model.parameters(), 0);
  std::vector<std::int64_t> loaded;
  gr::Trainer trainer(
      model, optimizer, bright_spots(12, &loaded),
      {.batch = 4, .steps = 7, .schedule = gr::cosine(0.1, 12), .context = {.device = device()}});
  std::string calls;
  trainer.run(
      {.after_step = [&](const gr::Progress& now) { calls += std::to_string(now.step); },
       .after_epoch =
           [&](const gr::Progress& now) { calls += "/" + std::to_string(now.epoch) + " "; }});
  EXPECT_EQ(calls, "123/1 456/2 7/3 ");
  EXPECT_NEAR(optimizer.rate(), 0.05, 1e-12);
  EXPECT_EQ(std::set(loaded.begin(), loaded.begin() + 12).size(), 12U);
  EXPECT_FALSE(std::equal(loaded.begin(), loaded.begin() + 12, loaded.begin() + 12));
}

TEST(Evaluate, DoesNotDependOnTheBatchAndKeepsEachLayersMode) {
  nn::Sequential model = classifier();
  model.children()[0].second->set_training(false);
  const gr::Metrics whole = gr::evaluate(model, bright_spots(10), 100, {.device = device()});
  const gr::Metrics parts = gr::evaluate(model, bright_spots(10), 3, {.device = device()});
  EXPECT_EQ(parts.accuracy, whole.accuracy);
  EXPECT_EQ(parts.examples, std::vector<std::int64_t>({3, 3, 2, 2}));
  EXPECT_EQ(parts.correct, whole.correct);
  EXPECT_NEAR(parts.loss, whole.loss, 1e-6);
  EXPECT_FALSE(model.children()[0].second->training());
  EXPECT_TRUE(model.children()[1].second->training());
}

TEST(Optimizer, GivesParametersTheirOwnRates) {
  const gr::Var a = gr::parameter(tensor({1}, {1}));
  const gr::Var b = gr::parameter(tensor({1}, {1}));
  auto optimizer = gr::Optimizer::sgd({a, b}, 0.5, {.momentum = 0});
  optimizer.set_rate_factor({b}, 0.25);
  optimizer.step(gr::sum(a + b));
  EXPECT_TRUE(near(values(a), {0.5}));
  EXPECT_TRUE(near(values(b), {0.875}));
  EXPECT_TRUE(fails([&] { optimizer.set_rate_factor({a}, -1); }, {"factor is -1"}));
  EXPECT_TRUE(fails([&] { optimizer.averages(gr::parameter(tensor({1}, {1}))); }, {"not given"}));
}

TEST(Optimizer, StepsByWhatTheExchangeLeaves) {
  const gr::Var a = gr::parameter(tensor({1}, {1}));
  auto optimizer = gr::Optimizer::sgd({a}, 1);
  optimizer.set_exchange(
      {.ready = [](std::size_t,
                   const gr::Tensor& gradient) { *gradient.mutable_data<float>() += 4; },
       .finish = [](double loss) { return loss + 10; }});
  EXPECT_EQ(optimizer.step(gr::sum(a * 3)), 13);
  EXPECT_TRUE(near(values(a), {-6}));
  EXPECT_TRUE(near(optimizer.averages(a)[0].values(), {7}));
}

}  // namespace
}  // namespace test
