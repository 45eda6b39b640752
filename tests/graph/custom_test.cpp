// Operators and gradients that users define.
#include <gradine/operation.h>

#include "graph/programs.h"

namespace test {
namespace {

using gr::DType;
using gr::Program;
using gr::Spec;
using gr::Var;
using Vars = std::vector<Var>;

/// An elementwise operator on f64, which counts its calls in `calls`.
gr::CustomOperator mapping(double (*function)(double), std::shared_ptr<int> calls = {}) {
  return {.name = "mapping", .forward = [=](auto xs, auto ys, const gr::Context&) {
            if (calls) ++*calls;
            std::ranges::transform(xs[0].values(), ys[0].template mutable_data<double>(), function);
          }};
}

gr::CustomOperator cube(std::shared_ptr<int> calls = {}) {
  gr::CustomOperator op = mapping([](double x) { return x * x * x; }, std::move(calls));
  op.gradient = [](auto& xs, auto&, auto& dys) { return Vars{3 * xs[0] * xs[0] * dys[0]}; };
  return op;
}

/// From a, b and an integer n: a·b, the sum of n·a, and the number of elements.
gr::CustomOperator several() {
  return {.name = "several",
          .forward =
              [](std::span<const gr::Tensor> xs, std::span<const gr::Tensor> ys, const auto&) {
                for (std::int64_t i = 0; i < xs[0].count(); ++i) {
                  const double a = xs[0].data<double>()[i];
                  ys[0].mutable_data<double>()[i] = a * xs[1].data<double>()[i];
                  *ys[1].mutable_data<double>() += a * *xs[2].data<std::int32_t>();
                  ++*ys[2].mutable_data<std::int64_t>();
                }
              },
          .gradient =
              [](auto& xs, auto&, auto& dys) {
                EXPECT_FALSE(dys[2]);
                return Vars{
                    dys[0] * xs[1] + dys[1] * gr::cast(xs[2], DType::f64), dys[0] * xs[0], {}};
              },
          .infer =
              [](std::span<const Spec> xs) {
                if (xs[0].shape() != xs[1].shape()) throw gr::InvalidArgument("a and b differ");
                return std::vector{xs[0], Spec({}, DType::f64), Spec({}, DType::i64)};
              }};
}

TEST(CustomOperator, TakesAndGivesSeveralValuesInAnyLayout) {
  const Var n = gr::constant(3, DType::i32);
  const Var a = gr::parameter(tensor({1, 2, 1, 2}, {1, 2, 3, 4}, "nChw4c", DType::f64));
  const Var b = gr::parameter(tensor({1, 2, 1, 2}, {5, 6, 7, 8}, "nhwc", DType::f64));
  const Vars ys = several()({a, b, n});
  EXPECT_TRUE(near(values(ys[0]), {5, 12, 21, 32}));
  EXPECT_TRUE(near(values(ys[1]), {30}));
  EXPECT_TRUE(near(values(ys[2]), {4}));
  EXPECT_EQ(gr::operation_of(ys[1]).op, "custom:several");
  EXPECT_EQ(gr::grad(ys[1], a).spec(), a.spec());
  EXPECT_TRUE(near(values(gr::grad(ys[1], a)), {3, 3, 3, 3}));
  const Vars outputs = with_gradients(gr::sum(ys[0]) * ys[1], {a, b});
  EXPECT_TRUE(agrees_with_reading(Program(outputs), outputs));

  const auto slope = [&](const Vars& in) {
    const Vars out = several()({in[0], in[1], n});
    return gr::grad(gr::sum(cube()({out[0]})[0]) * out[1], in[0]);
  };
  EXPECT_TRUE(passed(gr::check::gradients(
      slope, {random(Spec({5}, DType::f64), 1), random(Spec({5}, DType::f64), 2)})));
}

TEST(CustomOperator, RunsWhenItIsReadAndFollowsAResize) {
  const auto calls = std::make_shared<int>();
  const Var x = gr::input({2}, DType::f64);
  const Var y = cube(calls)({x})[0];
  const Program program({y});
  for (const std::int64_t size : {2, 3, 0}) {
    *calls = 0;
    x.bind(filled(Spec({size}, DType::f64), 2));
    EXPECT_TRUE(near(values(y), Values(size, 8)));
    EXPECT_TRUE(agrees_with_reading(program, {y}));
    EXPECT_EQ(*calls, size > 0 ? 2 : 0);
  }
}

TEST(CustomOperator, RunsOnceInAProgramAndIsNeverTakenForAnother) {
  const auto calls = std::make_shared<int>();
  const Var x = drawn({4, 100}, 1);
  const Var hidden = gr::exp(x);
  const Var twice = mapping([](double value) { return 2 * value; })({hidden})[0];
  const Var y = gr::relu(cube(calls)({hidden})[0] - 2);
  const Var unread = cube(calls)({x})[0];
  const Vars outputs = with_gradients(gr::sum(gr::tanh(y * gr::detach(twice))), {x});
  const Program program(outputs);
  EXPECT_EQ(std::ranges::count(operators_of(program), "custom:mapping"), 2);
  program.run();
  EXPECT_EQ(*calls, 1);
  EXPECT_TRUE(agrees_with_reading(program, outputs));
}

TEST(CustomOperator, ComputesSixteenBitsInF32) {
  const gr::CustomOperator next{.name = "next", .forward = [](auto xs, auto ys, auto&) {
                                  *ys[0].template mutable_data<float>() =
                                      *xs[0].template data<float>() + 1;
                                }};
  const Var y = next({gr::constant(2, DType::bf16)})[0];
  EXPECT_EQ(y.dtype(), DType::bf16);
  EXPECT_TRUE(near(values(y), {3}));
}

TEST(CustomOperator, TrainsAndSurvivesAnException) {
  const auto fails_now = std::make_shared<bool>(true);
  gr::CustomOperator op = cube();
  op.forward = [fails_now, forward = op.forward](auto xs, auto ys, auto& context) {
    if (*fails_now) throw std::domain_error("not now");
    forward(xs, ys, context);
  };
  const Var w = gr::parameter(tensor({2}, {1, -2}, {}, DType::f64));
  // A dropout that was built before has the step rebuild this one, and all that follows.
  const Var state = gr::parameter(gr::dropout_state(1));
  const Var other = gr::dropout(w, state);
  const Var loss = gr::sum(op({gr::dropout(w, state, {.probability = 0})})[0]);
  gr::Optimizer optimizer = gr::Optimizer::sgd({w}, 0.5);
  EXPECT_THROW(values(loss), std::domain_error);
  EXPECT_THROW(optimizer.step(loss), std::domain_error);
  *fails_now = false;
  EXPECT_TRUE(near(values(loss), {-7}));
  EXPECT_EQ(optimizer.step(loss), -7);
  EXPECT_TRUE(near(values(w), {-0.5, -8}));
}

TEST(CustomOperator, LivesAsLongAsItsExpressionsAndPrograms) {
  auto calls = std::make_shared<int>();
  const std::weak_ptr<int> watch = calls;
  std::optional<Program> program;
  program.emplace(cube(std::move(calls))({drawn({3}, 1)}));
  program->run();
  EXPECT_EQ(*watch.lock(), 1);
  program.reset();
  EXPECT_TRUE(watch.expired());
}

TEST(CustomOperator, NamesWhatIsWrong) {
  const Var x = gr::input({2}, DType::f64);
  EXPECT_TRUE(fails([&] { cube()({}); }, {"custom:mapping", "one input"}));
  EXPECT_TRUE(fails([&] { cube()({x, {}}); }, {"input 1 is an empty Var"}));
  EXPECT_TRUE(fails([&] { gr::CustomOperator{"a b", cube().forward}({x}); }, {"one word"}));
  EXPECT_TRUE(fails([&] { gr::CustomOperator{"a", {}}({x}); }, {"forward is null"}));
  EXPECT_TRUE(fails([&] { several()({x, drawn({3}, 1), x}); }, {"custom:several: a and b differ"}));

  const auto differentiate = [&](gr::CustomGradient gradient) {
    return [&, gradient] {
      gr::grad(gr::CustomOperator{"a", cube().forward, gradient}({x})[0], x, x);
    };
  };
  EXPECT_TRUE(fails<gr::Unsupported>(differentiate({}), {"custom:a was given no gradient"}));
  EXPECT_TRUE(fails(differentiate([](auto&...) { return Vars(2); }), {"2 gradients for 1 inputs"}));
  EXPECT_TRUE(fails(differentiate([](auto&...) { return Vars{gr::constant(1)}; }),
                    {"shape [] for input 0, which has shape [2]"}));

  gr::CustomOperator fickle = cube();
  fickle.infer = [](auto xs) { return std::vector(xs[0].count(), xs[0]); };
  const Var y = fickle({x})[0];
  x.resize({3});
  EXPECT_TRUE(fails([&] { y.shape(); }, {"infer gave 3 outputs, and 2 before"}));
}

TEST(WithGradient, ReplacesTheGradientAndCostsNothing) {
  const Var x = gr::parameter(tensor({3}, {-2, 0.5, 3}, {}, DType::f64));
  const Var y = gr::with_gradient(gr::clip(x, {.min = 0, .max = 1}), {x},
                                  [](auto&, auto&, auto& dys) { return dys; });
  EXPECT_EQ(operators_of(Program({y})), Names{"clip"});
  EXPECT_EQ(gr::operation_of(y).op, "reorder");
  const Vars outputs = with_gradients(gr::sum(y * y), {x});
  EXPECT_TRUE(near(values(outputs[1]), {0, 1, 2}));
  EXPECT_TRUE(near(values(gr::grad(gr::sum(outputs[1]), x)), {2, 2, 2}));
  EXPECT_TRUE(agrees_with_reading(Program(outputs), outputs));

  const Var reversed =
      gr::with_gradient(x, {x}, [](auto&, auto&, auto& dys) { return Vars{-dys[0]}; });
  EXPECT_TRUE(near(values(gr::grad(gr::sum(reversed * reversed), x)), {4, -1, -6}));
}

}  // namespace
}  // namespace test
