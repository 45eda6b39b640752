// Gradients of gradients.
#include <cmath>

#include "support/programs.h"

namespace test {
namespace {

using gr::DType;
using gr::Program;
using gr::Spec;
using gr::Var;

bool has_no_second_gradient(std::string_view op) {
  return op.find("roi_") != std::string::npos || op.find("deform_") != std::string::npos ||
         op == "grid_sample" || op == "scaled_dot_product_attention";
}

TEST(SecondGradients, OfEveryOperatorAgreeWithDifferencesOrAreRefusedByName) {
  for (const std::string& example : gr::check::examples()) {
    const gr::check::Case what(example);
    if (!gr::check::has_gradient(what)) continue;
    if (has_no_second_gradient(what.problem.op)) {
      EXPECT_TRUE(fails<gr::Unsupported>([&] { gr::check::gradients(what, 2); },
                                         {what.problem.op + " has no gradients of gradients"}));
    } else {
      EXPECT_TRUE(passed(gr::check::gradients(what, 2)));
    }
  }
}

TEST(SlowThirdGradients, OfEveryOperatorAgreeWithDifferences) {
  for (const std::string& example : gr::check::examples()) {
    const gr::check::Case what(example);
    if (!gr::check::has_gradient(what) || has_no_second_gradient(what.problem.op)) continue;
    EXPECT_TRUE(passed(gr::check::gradients(what, 3)));
  }
}

Var squared_slope(const Var& y, const Var& x) {
  const Var slope = gr::grad(gr::sum(y), x);
  return gr::sum(slope * slope);
}

TEST(SecondGradients, GoOnToAnyOrder) {
  const Var x = gr::parameter(tensor({3}, {-2, 0, 3}, {}, DType::f64));
  Var power = gr::pow(x, 3);
  for (const Values& expected :
       {Values{12, 0, 27}, {-12, 0, 18}, {6, 6, 6}, {0, 0, 0}, {0, 0, 0}}) {
    power = gr::grad(gr::sum(power), x);
    EXPECT_TRUE(near(values(power), expected, 1e-12));
  }
}

TEST(SecondGradients, TakeOneExpressionForSeveralOperands) {
  const auto expression = [](const std::vector<Var>& in) {
    const Var& x = in[0];
    const Var y = gr::matmul(x, x) * x * gr::mse_loss(x, x * x) + gr::maximum(x, x) / (2 + x * x);
    // A slice reads the second output of a backward operator.
    const Var slope = gr::grad(gr::matmul(y, in[1]), in[1], x);
    return gr::grad(y, x, x) + gr::slice(slope, {.end = 1}) * gr::slice(slope, {.begin = 2});
  };
  EXPECT_TRUE(passed(gr::check::gradients(
      expression, {random(Spec({3, 3}, DType::f64), 1), random(Spec({3, 3}, DType::f64), 2)})));
}

/// The backward pass is linear in dy, so differences are exact even at ties.
TEST(SecondGradients, ShareOutAtTiesAsTheFirstDo) {
  Values tied(60);
  for (std::size_t i = 0; i < tied.size(); ++i) tied[i] = i * 7 % 11 % 3;
  const Var x = gr::parameter(tensor({1, 2, 5, 6}, tied, {}, DType::f64));
  const gr::MaxPoolOptions window{.kernel = {3, 2}, .stride = 1, .padding = 1, .dilation = {1, 2}};
  gr::MaxPoolOptions all = window;
  all.ties = gr::Ties::all;
  for (const Var& y :
       {gr::max_pool(x, window), gr::max_pool(x, all), gr::max(x, {.axes = 2}),
        gr::max_pool(x, {.output_size = {3, 4}, .ties = gr::Ties::all}),
        gr::minimum(x, gr::constant(1)), gr::clip(x, {.min = 0, .max = 1}), gr::hard_swish(x * 3),
        gr::prelu(x, gr::constant(0.5)), gr::abs(x), gr::pow(x, gr::constant(0))}) {
    EXPECT_TRUE(is_adjoint([&](const Var& dy) { return gr::grad(y, x, dy); }, y.spec()));
  }
  EXPECT_TRUE(is_adjoint([&](const Var& dy) { return gr::max_pool_backward(x, dy, window); },
                         gr::max_pool(x, window).spec()));
}

TEST(SecondGradients, OfBoxesHoldWhereEdgesMeetOrBoxesAreEmpty) {
  const Var a = gr::parameter(tensor({3, 4}, {0, 0, 2, 2, 2, 0, 4, 2, 1, 1, 1, 1}, {}, DType::f64));
  const Var b = gr::parameter(tensor({3, 4}, {0, 0, 2, 3, 0, 0, 2, 2, 1, 1, 1, 1}, {}, DType::f64));
  for (const Var& y :
       {gr::box_iou(a, b), gr::generalized_box_iou(a, b), gr::generalized_box_iou_loss(a, b)}) {
    const auto slopes = [&](const Var& dy) { return gr::concat(gr::grad(y, {a, b}, dy)); };
    EXPECT_TRUE(is_adjoint(slopes, y.spec()));
  }
}

TEST(SecondGradients, OfScatteredProductsHoldAtZeros) {
  const Var indices = gr::constant(tensor({9}, {0, 0, 1, 1, 1, 2, 2, 2, 3}, {}, DType::i64));
  const auto expression = [&](const std::vector<Var>& in) {
    const Var y =
        gr::scatter_elements(in[0], indices, in[1], {.reduction = gr::ScatterReduction::mul});
    return gr::concat(gr::grad(y, {in[0], in[1]}, in[2]));
  };
  EXPECT_TRUE(passed(gr::check::gradients(
      expression,
      {tensor({5}, {2, 3, 4, 0, 5}, {}, DType::f64),
       tensor({9}, {0, 2, 0, 0, 3, 0, 0, 0, 7}, {}, DType::f64), random(Spec({5}, DType::f64))})));
}

TEST(ThirdGradients, OfAProductOfThreeZerosAreNotFinite) {
  const Var zeros = gr::parameter(tensor({3}, {0, 0, 0}, {}, DType::f64));
  Var y = gr::scatter_elements(gr::constant(tensor({1}, {1}, {}, DType::f64)),
                               gr::constant(tensor({3}, {0, 0, 0}, {}, DType::i64)), zeros,
                               {.reduction = gr::ScatterReduction::mul});
  for (int order = 0; order < 2; ++order) {
    y = gr::grad(gr::sum(y), zeros);
    EXPECT_TRUE(near(values(y), {0, 0, 0}));
  }
  EXPECT_FALSE(std::isfinite(values(gr::grad(gr::sum(y), zeros))[0]));
}

/// A critic with each pattern that the compiler fuses, and the penalty on its slope.
struct Penalty {
  explicit Penalty(const Var& x, bool training = true) {
    const Var running = gr::parameter(filled(Spec({4}, DType::f64), 0.5));
    const auto norm = [&](const Var& y) {
      return gr::batch_norm(y, weights[1], weights[2], training ? Var() : running,
                            training ? Var() : running, {.training = training});
    };
    const Var first = gr::relu(norm(gr::conv(x, weights[0], {}, {.padding = 1})));
    const Var second = gr::silu(norm(gr::conv(first, weights[3], {}, {.padding = 1})) + first);
    const Var both = gr::concat({gr::gelu(norm(second)), gr::max_pool(first, {.kernel = 1})}, 0);
    const Var last = gr::leaky_relu(gr::conv(both, weights[3], weights[2]));
    loss = squared_slope(gr::tanh(gr::group_norm(last, {}, {}, {.groups = 2})), x);
  }

  std::vector<Var> weights{drawn({4, 3, 3, 3}, 1), drawn({4}, 2), drawn({4}, 3),
                           drawn({4, 4, 3, 3}, 4)};
  Var loss;
};

TEST(SecondGradients, AreTheSameInAProgramAndAfterAResize) {
  for (const bool training : {true, false}) {
    const Var x = gr::input({2, 3, 5, 5}, DType::f64, "nhwc");
    const Penalty penalty(x, training);
    const std::vector<Var> outputs = with_gradients(penalty.loss, penalty.weights);
    const Program program(outputs);
    for (const gr::Shape& shape : {gr::Shape{2, 3, 5, 5}, {3, 3, 4, 6}}) {
      const Var fresh = drawn(shape, 5, "nhwc");
      x.bind(fresh.storage());
      EXPECT_TRUE(agrees_with_reading(program, outputs));
      const Penalty anew(fresh, training);
      EXPECT_TRUE(near(values(outputs[1]), values(gr::grad(anew.loss, anew.weights[0])), 1e-9));
    }
  }
}

TEST(SecondGradients, WithAllTiesRefuseOtherSides) {
  const Var x = gr::input({1, 1, 4});
  const Var y = gr::max_pool(x, {.kernel = 2, .ties = gr::Ties::all});
  const Var second = gr::grad(squared_slope(y * y, x), x);
  x.resize({3, 2, 4});
  EXPECT_EQ(second.shape(), x.shape());
  x.resize({1, 1, 5});
  EXPECT_TRUE(fails([&] { second.shape(); }, {"max_pool", "[4]", "[5]"}));
}

TEST(SecondGradients, TrainInAStepThatAdvancesEachStateOnce) {
  const Var x = drawn({6, 4}, 1);
  const Var w = drawn({4, 4}, 2);
  const Var state = gr::parameter(gr::dropout_state(3));
  const Var mean = gr::parameter(filled(Spec({4}, DType::f64), 0));
  const Var variance = gr::parameter(filled(Spec({4}, DType::f64), 1));
  const Var hidden = gr::linear(x, w, {});
  const Var normal = gr::batch_norm(hidden, {}, {}, mean, variance, {.training = true});
  const Var loss = squared_slope(gr::tanh(gr::dropout(normal, state)), x);
  const Values next_w = values(w - 0.1 * gr::grad(loss, w));
  const Values next_mean = values(0.1 * gr::mean(hidden, {.axes = 0}));

  gr::Optimizer::sgd({w}, 0.1).step(loss);
  EXPECT_TRUE(near(values(w), next_w, 1e-9));
  EXPECT_TRUE(near(values(mean), next_mean, 1e-9));
  EXPECT_TRUE(near(values(state), {3, 1}));
}

TEST(SecondGradients, TakeTheirManyStepsInFullPrecision) {
  const auto second = [](gr::Precision precision) {
    const gr::Scope scope({.precision = precision, .device = device()});
    // Squares of these overflow f16.
    const Var x = gr::parameter(tensor({2, 3}, {-512, 256, 1024, 1, -1, 2}));
    const Var dy = gr::constant(tensor({2, 3}, {1, -2, 0.5, 1, 3, -1}));
    const Var y = gr::layer_norm(x, {}, {}) + gr::gelu(x, {.form = gr::GeluForm::tanh});
    return values(gr::grad(gr::grad(y, x, dy), x, dy));
  };
  EXPECT_TRUE(near(second(gr::Precision::f16), second(gr::Precision::normal), 1e-2));
}

TEST(SecondGradients, TakeWorkInProportionToTheDepth) {
  const Var x = gr::parameter(tensor({1}, {0.5}, {}, DType::f64));
  Var y = x;
  constexpr int kDepth = 300;
  for (int i = 0; i < kDepth; ++i) y = gr::tanh(y);
  EXPECT_LT(Program({gr::grad(gr::grad(y, x), x)}).kernels().size(), 16U * kDepth);
}

}  // namespace
}  // namespace test
