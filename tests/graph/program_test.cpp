#include "support/allocations.h"
#include "support/programs.h"
#include "support/property.h"

namespace test {
namespace {

using gr::DType;
using gr::Program;
using gr::Spec;
using gr::Var;

TEST(Compiler, SharesEqualCallsAndFoldsConstants) {
  const Var x = drawn({3, 4}, 1);
  const Var two = gr::sqrt(gr::constant(4, DType::f64));
  const std::vector outputs{gr::exp(x) * two + gr::exp(x)};
  const Program program(outputs);
  EXPECT_EQ(operators_of(program), (Names{"exp", "chain"}));
  EXPECT_TRUE(agrees_with_reading(program, outputs));
}

TEST(Compiler, TellsCallsApartByTheirOptions) {
  const Var x = drawn({9}, 1);
  const std::vector outputs{gr::leaky_relu(x, {.slope = 0.1}) -
                            gr::leaky_relu(x, {.slope = 0.1 + 1e-7})};
  EXPECT_TRUE(agrees_with_reading(Program(outputs), outputs));
}

TEST(Compiler, PermutesAndReshapesWithoutCopies) {
  const Var x = drawn({2, 6, 3, 3}, 1, "nhwc");
  const Var w = drawn({6, 6}, 2);
  const Var mixed = gr::permute(gr::linear(gr::permute(x, {0, 2, 3, 1}), w, {}), {0, 3, 1, 2});
  const Var loss =
      gr::sum(gr::tanh(gr::flatten(gr::mean(mixed, {.axes = {2, 3}, .keep_dims = true}))));
  const std::vector<Var> outputs = with_gradients(loss, {x, w});
  const Program program(outputs);
  for (const char* copy : {"permute", "reshape", "reorder"}) {
    EXPECT_EQ(std::ranges::count(operators_of(program), copy), 0) << copy;
  }
  EXPECT_TRUE(agrees_with_reading(program, outputs));
}

TEST(Compiler, GivesEachOutputMemoryOfItsOwn) {
  const Var a = drawn({5}, 1);
  const Var b = drawn({5}, 2);
  std::vector<Var> outputs = with_gradients(gr::sum(gr::tanh(a + b)), {a, b});
  outputs.push_back(a);
  const Program program(outputs);
  EXPECT_TRUE(agrees_with_reading(program, outputs));
  EXPECT_NE(program.output(1).data(), program.output(2).data());
  EXPECT_NE(program.output(3).data(), a.storage().data());
}

TEST(Compiler, IsDoneWithAnOutputWhenItSaysSo) {
  const Var first = gr::exp(drawn({5}, 1));
  const Var second = gr::sqrt(first);
  const Program program({first, second});
  std::vector<std::size_t> order;
  program.run([&](std::size_t output) {
    order.push_back(output);
    if (output == 0) std::fill_n(program.output(0).mutable_data<double>(), 5, kNan);
  });
  EXPECT_EQ(order, (std::vector<std::size_t>{0, 1}));
  EXPECT_TRUE(near(program.output(1).values(), values(second)));
}

TEST(Compiler, FollowsWritesBindingsAndResizes) {
  const Var x = gr::input({2}, DType::f64);
  const Program program({gr::sum(x * x)});
  EXPECT_TRUE(fails([&] { program.output(0); }, {"has not run"}));
  EXPECT_TRUE(fails([&] { program.run(); }, {"before it was written"}));
  x.write<float>()[0] = 3;
  program.run();
  EXPECT_TRUE(near(program.output(0).values(), {9}));
  x.bind(tensor({2}, {1, 2}, {}, DType::f64));
  program.run();
  EXPECT_TRUE(near(program.output(0).values(), {5}));
  x.resize({3});
  std::ranges::fill(x.write<double>(), 2);
  program.run();
  EXPECT_TRUE(near(program.output(0).values(), {12}));
  program.release();
  EXPECT_TRUE(fails([&] { program.output(0); }, {"released"}));
  program.run();
  EXPECT_TRUE(near(program.output(0).values(), {12}));
  EXPECT_TRUE(fails([&] { program.output(1); }, {"1 outputs"}));
  EXPECT_TRUE(fails([] { Program({}); }, {"at least one output"}));
}

TEST(Compiler, GivesNoOutputOfARunThatFailed) {
  const Var index = gr::input({1}, DType::i32);
  const Program program({gr::gather(gr::constant(tensor({2}, {5, 6})), index)});
  index.write<std::int32_t>()[0] = 1;
  program.run();
  index.write<std::int32_t>()[0] = 2;
  EXPECT_TRUE(fails([&] { program.run(); }, {"gather"}));
  EXPECT_TRUE(fails([&] { program.output(0); }, {"last run failed"}));
  index.write<std::int32_t>()[0] = 0;
  program.run();
  EXPECT_TRUE(near(program.output(0).values(), {5}));
}

TEST(Compiler, ReusesMemory) {
  Var x = drawn({64, 64}, 1);
  const Var w = drawn({64, 64}, 2);
  for (int i = 0; i < 40; ++i) x = gr::tanh(gr::matmul(x, w));
  EXPECT_LT(Program({x}).planned_bytes(), sizeof(double) * 6 * 64 * 64);
}

TEST(Compiler, FoldsRunningStatisticsIntoTheWeights) {
  const Var w = drawn({5, 3, 3, 3}, 2);
  const Var variance = gr::parameter(filled(Spec({5}, DType::f64), 2));
  const Var y = gr::conv(drawn({2, 3, 6, 6}, 1), w, drawn({5}, 3));
  const std::vector outputs{gr::batch_norm(y, drawn({5}, 4), drawn({5}, 5), drawn({5}, 6), variance,
                                           {.training = false})};
  const Program program(outputs);
  EXPECT_EQ(operators_of(program), Names{"conv"});
  EXPECT_TRUE(agrees_with_reading(program, outputs));
  variance.write<double>()[1] = 9;
  w.write<double>()[0] = 4;
  EXPECT_TRUE(agrees_with_reading(program, outputs));
  EXPECT_TRUE(agrees_with_reading(Program({outputs[0], y}), {outputs[0], y}));
}

TEST(Compiler, ComputesCheapValuesAgainInsteadOfKeepingThem) {
  const Var w = drawn({512, 512}, 2);
  const Var hidden = gr::gelu(gr::linear(drawn({96, 512}, 1), w, {}));
  const std::vector<Var> outputs = with_gradients(gr::mean(gr::linear(hidden, w, {})), {w});
  const Program program(outputs);
  EXPECT_EQ(std::ranges::count(operators_of(program), "gelu"), 2);
  EXPECT_TRUE(agrees_with_reading(program, outputs));
}

TEST(Compiler, FusesNormsWithWhatFollowsThem) {
  const Var x = drawn({3, 20, 4, 4}, 1, "nhwc");
  const Var scale = drawn({20}, 2);
  const auto norm = [&](const Var& of) {
    return gr::batch_norm(of, scale, drawn({20}, 3), {}, {}, {.training = true});
  };
  const Var y = gr::relu(x + norm(gr::silu(norm(x))));
  const std::vector<Var> outputs = with_gradients(gr::sum(y), {x, scale});
  const Program program(outputs);
  Names forward = operators_of(program);
  EXPECT_EQ(std::ranges::count(forward, "normalize_backward"), 1);
  EXPECT_EQ(std::ranges::count(forward, "silu_backward"), 0);
  forward.resize(5);
  EXPECT_EQ(forward,
            (Names{"batch_statistics", "normalize", "batch_statistics", "normalize", "sum"}));
  EXPECT_TRUE(agrees_with_reading(program, outputs));
}

TEST(Compiler, GivesSqueezeAndExciteItsGradientInOneChain) {
  for (const char* layout : {"nhwc", "nchw"}) {
    for (const bool pools : {true, false}) {
      const Var x = drawn({2, 6, 3, 5}, 1, layout);
      const Var mean =
          pools ? gr::global_avg_pool(x) : gr::mean(x, {.axes = {2, 3}, .keep_dims = true});
      const Var gate = gr::sigmoid(gr::conv(mean, drawn({6, 6, 1, 1}, 2), {}, {}));
      const std::vector<Var> outputs =
          with_gradients(gr::sum(gr::tanh(pools ? x * gate : gate * x)), {x});
      const Program program(outputs);
      const auto kernels = program.kernels();
      EXPECT_NE(kernels.back().problem.find("stages=mul:0,1/add:"), std::string::npos)
          << kernels.back().problem;
      EXPECT_NE(kernels[kernels.size() - 2].problem.find("dx=2x6x1x1"), std::string::npos)
          << kernels[kernels.size() - 2].problem;
      EXPECT_TRUE(agrees_with_reading(program, outputs));
    }
  }
}

TEST(Compiler, BroadcastsOnlyTheGradientsOfWholeAverages) {
  const Var x = drawn({2, 3, 5, 5}, 1);
  // One window that leaves out the last row and column, and two averages that meet in one sum.
  const Var corner = gr::avg_pool(x, {.kernel = 4});
  const Var halved = gr::avg_pool(x, {.kernel = 5, .divisor = 2});
  for (const Var& y : {x * corner, gr::global_avg_pool(x) * halved}) {
    const std::vector<Var> outputs = with_gradients(gr::sum(gr::tanh(y)), {x});
    EXPECT_TRUE(agrees_with_reading(Program(outputs), outputs));
  }
}

TEST(Compiler, FusesConvolutionsWithActivationsAndStatistics) {
  const Var w = drawn({9, 9, 1, 1}, 2);
  const Var hidden = gr::relu(gr::conv(drawn({3, 9, 4, 4}, 1), w, {}));
  const Var y =
      gr::relu(gr::batch_norm(gr::conv(hidden, w, {}), {}, {}, {}, {}, {.training = true}));
  const std::vector<Var> outputs = with_gradients(gr::sum(y), {w});
  const Program program(outputs);
  Names forward = operators_of(program);
  forward.resize(4);
  EXPECT_EQ(forward, (Names{"conv_and", "conv_and", "normalize", "sum"}));
  EXPECT_TRUE(agrees_with_reading(program, outputs));
}

TEST(Compiler, TakesStatisticsInDepthwiseAndWinogradConvolutions) {
  const auto normalized = [](const Var& y) {
    return gr::relu(gr::batch_norm(y, {}, {}, {}, {}, {.training = true}));
  };
  const Var hidden =
      normalized(gr::conv(drawn({2, 32, 14, 14}, 1), drawn({32, 1, 3, 3}, 2), {}, {.groups = 32}));
  const std::vector<Var> outputs{normalized(gr::conv(hidden, drawn({32, 32, 3, 3}, 3), {}))};
  const Program program(outputs);
  EXPECT_EQ(std::ranges::count(operators_of(program), "conv_and"), 2);
  EXPECT_TRUE(agrees_with_reading(program, outputs));
}

/// Networks of drawn layers, in which any earlier value may be used again.
TEST(Compiler, AgreesOnDrawnNetworks) {
  for_all(60, [](Draw& draw) {
    const std::int64_t c = draw.one_of({3, 9, 24});
    std::vector<Var> parameters;
    const auto learnt = [&](const gr::Shape& shape) {
      return parameters.emplace_back(drawn(shape, parameters.size()));
    };
    std::vector pool{gr::to_layout(learnt({2, c, 5, 5}), draw.one_of({"nchw", "nhwc", "nChw4c"}))};
    const auto layer = [&](const Var& x, const Var& other) -> Var {
      switch (draw.between(0, 11)) {
        case 0:
        case 1: return gr::conv(x, learnt({c, c, 3, 3}) * 0.1, {}, {.padding = 1});
        case 2:
        case 3:
          return gr::batch_norm(x, learnt({c}), learnt({c}), drawn({c}, 1), gr::exp(drawn({c}, 2)),
                                {.training = !draw.one_in(3)});
        case 4:
        case 5: return draw.one_in(2) ? x + other : other + x;
        case 6:
        case 7: return gr::relu(x);
        case 8:
          return draw.one_of<Var (*)(const Var&)>({gr::relu6, gr::silu, gr::hard_swish, gr::tanh})(
              x);
        case 9: return gr::permute(x, {0, 1, 3, 2});
        case 10: return x * learnt({c, 1, 1});
        default: return gr::reshape(gr::layer_norm(gr::flatten(x), {}, {}), x.shape());
      }
    };
    for (std::int64_t i = draw.between(3, 14); i > 0; --i) {
      pool.push_back(layer(pool.back(), pool[draw.between(0, std::ssize(pool) - 1)]));
    }
    std::vector<Var> outputs = with_gradients(gr::mean(gr::tanh(pool.back())), parameters);
    if (draw.one_in(3)) outputs.push_back(pool[draw.between(0, std::ssize(pool) - 1)]);
    EXPECT_TRUE(agrees_with_reading(Program(outputs), outputs));
    EXPECT_TRUE(agrees_with_reading(Program({pool.back()}), {pool.back()}));
  });
}

TEST(Compiler, ASteadyTrainingStepAllocatesNothing) {
  for (const gr::Precision precision : {gr::Precision::normal, gr::Precision::f16}) {
    const gr::Scope scope({.precision = precision});
    gr::nn::Initializer init;
    const gr::nn::Sequential model(
        gr::nn::Conv(init, 16, 16, {3, 3}), gr::nn::BatchNorm(init, 16), gr::relu,
        gr::nn::Dropout(init), [](const Var& x) { return gr::flatten(x); },
        gr::nn::Linear(init, 1024, 3));
    const Var x = gr::input({4, 16, 10, 10});
    const Var labels = gr::input({4}, DType::i64);
    const Var loss = gr::cross_entropy(model(x), labels);
    auto optimizer = gr::Optimizer::adamw(model.parameters(), 1e-3);
    optimizer.set_counters({.loss_scale = 4});
    const auto step = [&] {
      x.write<float>()[7] += 1;
      labels.write<std::int64_t>()[0] = 2;
      optimizer.step(loss);
    };
    step();
    step();
    const std::int64_t before = allocations();
    step();
    EXPECT_EQ(allocations(), before);
    EXPECT_EQ(optimizer.counters().steps, 3);
  }
}

}  // namespace
}  // namespace test
