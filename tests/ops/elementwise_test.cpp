#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>

#include "support/property.h"

namespace test {
namespace {

using enum gr::DType;
using Unary = std::function<gr::Var(const gr::Var&)>;
using Binary = std::function<gr::Var(const gr::Var&, const gr::Var&)>;

gr::Var vector_of(const Values& numbers, gr::DType dtype = f64) {
  return gr::parameter(tensor({std::ssize(numbers)}, numbers, {}, dtype));
}

Values slopes(const gr::Var& y, const gr::Var& x) { return values(gr::grad(gr::sum(y), x)); }

void expect_curve(const Unary& f, const Values& at, const Values& y, const Values& dx) {
  for (const auto& [dtype, tolerance] : {std::pair{f64, 1e-10}, std::pair{f32, 1e-6}}) {
    const gr::Var x = vector_of(at, dtype);
    EXPECT_TRUE(near(values(f(x)), y, tolerance));
    EXPECT_TRUE(near(slopes(f(x), x), dx, tolerance));
  }
}

// The known answers in this file are those of PyTorch 2.13 in float64.
TEST(Elementwise, SmoothActivationsHaveKnownValuesAndSlopes) {
  const Values at{-2, -0.5, 1, 4};
  expect_curve(gr::sigmoid, at, {0.11920292202, 0.37754066880, 0.73105857863, 0.98201379004},
               {0.10499358540, 0.23500371220, 0.19661193324, 0.01766270621});
  expect_curve(gr::tanh, at, {-0.96402758008, -0.46211715726, 0.76159415596, 0.99932929974},
               {0.07065082485, 0.78644773297, 0.41997434161, 0.00134095068});
  expect_curve(gr::silu, at, {-0.23840584404, -0.18877033440, 0.73105857863, 3.92805516015},
               {-0.09078424878, 0.26003881270, 0.92767051187, 1.05266461489});
  expect_curve([](auto& x) { return gr::gelu(x); }, at,
               {-0.04550026390, -0.15426876936, 0.84134474607, 3.99987331503},
               {-0.08523180108, 0.13250487534, 1.08331547059, 1.00050364966});
  expect_curve([](auto& x) { return gr::gelu(x, {.form = gr::GeluForm::tanh}); }, at,
               {-0.04540230591, -0.15428599017, 0.84119199061, 3.99992975405},
               {-0.08609925662, 0.13263009647, 1.08296408385, 1.00033512320});
  expect_curve(gr::erf, at, {-0.99532226502, -0.52049987781, 0.84270079295, 0.99999998458},
               {0.02066698535, 0.87878257894, 0.41510749742, 0.00000012698});
}

TEST(Elementwise, KinksAndNanHaveKnownSlopes) {
  const Values at{-3, 0, 3, 6, kNan};
  expect_curve(gr::relu, at, {0, 0, 3, 6, kNan}, {0, 0, 1, 1, 1});
  expect_curve(gr::relu6, at, {0, 0, 3, 6, kNan}, {0, 0, 1, 0, 0});
  expect_curve([](auto& x) { return gr::leaky_relu(x); }, at, {-0.03, 0, 3, 6, kNan},
               {0.01, 0.01, 1, 1, 0.01});
  expect_curve(gr::hard_sigmoid, at, {0, 0.5, 1, 1, kNan}, {0, 1.0 / 6, 0, 0, 0});
  expect_curve(gr::hard_swish, at, {0, 0, 3, 6, kNan}, {0, 0.5, 1, 1, kNan});
  expect_curve(gr::abs, at, {3, 0, 3, 6, kNan}, {-1, 0, 1, 1, 0});
  expect_curve([](auto& x) { return gr::clip(x, {.min = 0, .max = 3}); }, at, {0, 0, 3, 3, kNan},
               {0, 1, 1, 0, 0});
  expect_curve([](auto& x) { return gr::clip(x, {.min = 3, .max = 0}); }, at, {0, 0, 0, 0, kNan},
               {0, 0, 0, 0, 0});
}

TEST(Elementwise, GatedActivationsSaturateWithoutOverflow) {
  const double huge = 0x1p100;
  for (const Unary& f :
       {Unary(gr::silu), Unary([](auto& x) { return gr::gelu(x); }),
        Unary([](auto& x) { return gr::gelu(x, {.form = gr::GeluForm::tanh}); })}) {
    expect_curve(f, {-huge, -1000, 1000, huge}, {0, 0, 1000, huge}, {0, 0, 1, 1});
  }
}

void expect_surface(const Binary& f, const Values& at_a, const Values& at_b, const Values& y,
                    const Values& da, const Values& db) {
  const gr::Var a = vector_of(at_a);
  const gr::Var b = vector_of(at_b);
  EXPECT_TRUE(near(values(f(a, b)), y));
  EXPECT_TRUE(near(slopes(f(a, b), a), da));
  EXPECT_TRUE(near(slopes(f(a, b), b), db, 1e-15));
}

TEST(Elementwise, TiesShareTheGradientAndNanWins) {
  const Values a{1, kNan, 2, 5};
  const Values b{1, 1, kNan, 4};
  expect_surface(gr::maximum, a, b, {1, kNan, kNan, 5}, {0.5, 1, 1, 1}, {0.5, 1, 1, 0});
  expect_surface(gr::minimum, a, b, {1, kNan, kNan, 4}, {0.5, 1, 1, 0}, {0.5, 1, 1, 1});
}

TEST(Elementwise, PowersOfZeroAndOfNegativeNumbersHaveKnownSlopes) {
  expect_surface([](auto& a, auto& b) { return gr::pow(a, b); }, {0, 0, 0, -2, 2, 0},
                 {0, 2, -1, 3, 0, 0.5}, {1, 0, kInfinity, -8, 1, 0},
                 {0, 0, -kInfinity, 12, 0, kInfinity}, {0, 0, -kInfinity, kNan, std::log(2), 0});
}

TEST(Elementwise, FloorDivisionAndRemaindersArePythons) {
  // The first quotient rounds to 10, but is just below it.
  const Values a{1, 7, -7, 7, -1, 1};
  const Values b{0.1, 2, 2, -2, kInfinity, 0};
  const Values none(6, 0);
  expect_surface([](auto& x, auto& y) { return gr::floor_divide(x, y); }, a, b,
                 {9, 3, -4, -4, -1, kInfinity}, none, none);
  expect_surface([](auto& x, auto& y) { return gr::remainder(x, y); }, a, b,
                 {0.09999999999999995, 1, 1, -1, kInfinity, kNan}, Values(6, 1),
                 {-9, -3, 4, 4, 1, -kInfinity});
  expect_surface(gr::fmod, a, b, {0.09999999999999995, 1, -1, 1, -1, kNan}, Values(6, 1),
                 {-9, -3, 3, 3, 0, -kInfinity});
}

TEST(Elementwise, PreluHasASlopeForEachChannel) {
  const gr::Var x = gr::parameter(tensor({2, 2, 2}, {-1, 2, -3, 0, 5, -6, -7, 8}, "nwc"));
  const gr::Var slope = vector_of({0.5, 2}, f32);
  const gr::Var y = gr::prelu(x, slope);
  EXPECT_TRUE(near(values(y), {-0.5, 2, -6, 0, 5, -3, -14, 8}));
  EXPECT_TRUE(near(slopes(y, x), {0.5, 1, 2, 2, 1, 0.5, 2, 1}));
  EXPECT_TRUE(near(slopes(y, slope), {-7, -10}));
}

/// The special values of `T`, numbers from its whole range, and many of moderate size.
template <class T>
Values hard_arguments() {
  using Limits = std::numeric_limits<T>;
  Values sizes{0, 1, kInfinity, kNan, Limits::max(), Limits::min(), Limits::denorm_min()};
  for (double size = 4.0 * Limits::denorm_min(); size < Limits::max(); size *= 1.7) {
    sizes.push_back(size);
  }
  for (int i = 1; i < 800; ++i) sizes.insert(sizes.end(), {i * 0.0071, i * 0.937});
  for (int i = 1; i < 99; ++i) sizes.insert(sizes.end(), {i * 0.5, i * i * std::numbers::pi / 2});
  Values all;
  for (const double size : sizes) all.insert(all.end(), {size, -size});
  return all;
}

/// On every instruction set, each result is within `units` in the last place of `exact`.
template <class T>
void expect_accurate(const std::string& op, const std::function<long double(long double)>& exact,
                     double units, const gr::Tensor& second = {}) {
  using Limits = std::numeric_limits<T>;
  const Values arguments = hard_arguments<T>();
  std::vector inputs{tensor({std::ssize(arguments)}, arguments, {}, gr::dtype_of<T>())};
  if (second) inputs.push_back(second);
  const std::vector outputs{gr::Tensor::empty(inputs[0])};
  const gr::Problem problem{op, {inputs.begin(), inputs.end()}};
  for (const gr::Candidate& candidate : gr::implementations(problem)) {
    if (candidate.name == "reference") continue;
    gr::Plan(problem, {}, candidate.name).run(inputs, outputs);
    for (std::size_t i = 0; i < arguments.size(); ++i) {
      const T x = inputs[0].template data<T>()[i];
      const T y = outputs[0].template data<T>()[i];
      const long double expected = exact(x);
      const long double unit =
          Limits::epsilon() * std::max<long double>(std::abs(expected), Limits::min());
      const bool is_special = !std::isfinite(static_cast<T>(expected));
      ASSERT_TRUE(is_special ? static_cast<bool>(near({y}, {static_cast<T>(expected)}))
                             : std::abs(y - expected) <= units * unit &&
                                   std::signbit(y) == std::signbit(expected))
          << op << "(" << x << ") is " << y << " on " << candidate.name << ", expected "
          << expected;
    }
  }
}

template <class T>
void expect_accurate_functions() {
  expect_accurate<T>("exp", [](auto x) { return std::exp(x); }, 1);
  expect_accurate<T>("log", [](auto x) { return std::log(x); }, 2);
  expect_accurate<T>("sqrt", [](auto x) { return std::sqrt(x); }, 1);
  expect_accurate<T>("tanh", [](auto x) { return std::tanh(x); }, 2);
  expect_accurate<T>("erf", [](auto x) { return std::erf(x); }, 2);
  expect_accurate<T>("sigmoid", [](auto x) { return 1 / (1 + std::exp(-x)); }, 2);
#ifndef __MINGW32__  // Its own are less exact than ours from 1e5 on, and so cannot judge them.
  expect_accurate<T>("sin", [](auto x) { return std::sin(x); }, 2);
  expect_accurate<T>("cos", [](auto x) { return std::cos(x); }, 2);
#endif
  expect_accurate<T>("floor", [](auto x) { return std::floor(x); }, 0);
  expect_accurate<T>("ceil", [](auto x) { return std::ceil(x); }, 0);
  expect_accurate<T>("round", [](auto x) { return std::nearbyint(x); }, 0);
  expect_accurate<T>("trunc", [](auto x) { return std::trunc(x); }, 0);
  for (const double b : {0.0, -0.0, 3.0, kInfinity}) {
    expect_accurate<T>("div", [b](auto x) { return x / b; }, 1, tensor({}, {b}));
  }
  // The error of a general power grows with the logarithm of the result.
  const double general = std::numeric_limits<T>::max_exponent;
  for (const double b : {0.0, 2.0, 15.0, 17.0, -18.0, 0.5, -2.5, kInfinity, -kInfinity, kNan}) {
    const bool is_small = b == 0 || b == 2 || b == 15;
    expect_accurate<T>(
        "pow", [b](auto x) { return std::pow(x, b); }, is_small ? 8 : general, tensor({}, {b}));
  }
}

TEST(Elementwise, FunctionsAreAccurateOverTheRangeOfF32) { expect_accurate_functions<float>(); }
TEST(Elementwise, FunctionsAreAccurateOverTheRangeOfF64) { expect_accurate_functions<double>(); }

/// The relative error of GELU may grow with x², as the rounding of that square makes it do.
TEST(Elementwise, SiluAndGeluAreAccurateInTheirTails) {
  Values arguments;
  for (int i = -1200; i <= 1200; ++i) arguments.push_back(i * 0.01003);
  const std::vector inputs{tensor({std::ssize(arguments)}, arguments, {}, f32)};
  const std::vector outputs{gr::Tensor::empty(inputs[0])};
  for (const bool gelu : {false, true}) {
    const gr::Problem problem{gelu ? "gelu" : "silu", {inputs[0]}};
    for (const gr::Candidate& candidate : gr::implementations(problem)) {
      gr::Plan(problem, {}, candidate.name).run(inputs, outputs);
      const Values xs = inputs[0].values();
      const Values ys = outputs[0].values();
      for (std::size_t i = 0; i < arguments.size(); ++i) {
        const double x = xs[i];
        const double expected =
            gelu ? x * std::erfc(-x / std::numbers::sqrt2) / 2 : x / (1 + std::exp(-x));
        const double units = gelu ? 4 + x * x : 3;
        ASSERT_NEAR(ys[i], expected, units * 0x1p-23 * std::abs(expected))
            << problem.op << "(" << x << ") on " << candidate.name;
      }
    }
  }
}

TEST(Elementwise, TypesPromote) {
  const auto sum_of = [](const gr::Spec& a, const gr::Spec& b) {
    return gr::Plan({"add", {a, b}}).outputs()[0].dtype();
  };
  EXPECT_EQ(sum_of(gr::Spec({2}, bf16), gr::Spec({1}, bf16)), bf16);
  EXPECT_EQ(sum_of(gr::Spec({2}, f16), gr::Spec({2}, bf16)), f32);
  EXPECT_EQ(sum_of(gr::Spec({2}, f16), gr::Spec({1}, f32)), f32);
  EXPECT_EQ(sum_of(gr::Spec({2}, f32), gr::Spec({2}, f64)), f64);
  EXPECT_EQ(sum_of(gr::Spec({2}, f16), gr::Spec({}, f64)), f16);
  EXPECT_EQ(sum_of(gr::Spec({}, f64), gr::Spec({2}, f16)), f16);
  EXPECT_EQ(sum_of(gr::Spec({}, f16), gr::Spec({}, f64)), f64);
}

TEST(Elementwise, NumbersKeepTheTypeAndTheirOwnPrecision) {
  const gr::Var x = vector_of({3});
  EXPECT_TRUE(near(values((0.1 + x) * 0.7 - 1 / x), {(0.1 + 3) * 0.7 - 1.0 / 3}));
  EXPECT_TRUE(near(values(2 - -x / 4 + 1 * pow(x, 2) - 1), {10.75}));
  EXPECT_TRUE(near(slopes(pow(2, x) + 1, x), {8 * std::log(2)}, 1e-14));
  for (const gr::DType dtype : {f32, f16, bf16}) {
    EXPECT_EQ((vector_of({1}, dtype) * 0.1).dtype(), dtype);
    EXPECT_EQ((0.1 / gr::constant(1, dtype)).dtype(), dtype);
  }
  // 131072 is beyond the range of f16, but the product is not.
  EXPECT_TRUE(near(values(vector_of({0.25}, f16) * 131072), {32768}));
}

TEST(Elementwise, SixteenBitPrecisionNarrowsAllButResultsWithoutAxes) {
  const gr::Scope scope({.precision = gr::Precision::f16});
  EXPECT_EQ((vector_of({1}, f32) * 2).dtype(), f16);
  EXPECT_TRUE(near(values(gr::constant(2) * 65536 + gr::constant(1)), {131073}));
}

TEST(Elementwise, GradientsFollowAResize) {
  const gr::Var x = gr::input({2, 2});
  const gr::Var row = vector_of({1, 2}, f32);
  const gr::Var slope = gr::grad(gr::sum(x * row - row), row);
  x.resize({3, 2});
  std::ranges::copy(ramp(6), x.write<double>().begin());
  EXPECT_TRUE(near(values(slope), {3, 6}));
}

TEST(Elementwise, AnOutputMayBeAnInput) {
  const gr::Tensor a = tensor({1, 3, 1, 2}, ramp(6, -2), "nChw4c", bf16);
  gr::ops::relu(a, a);
  gr::ops::sub(tensor({2}, {10, 20}), a, a);
  EXPECT_TRUE(near(a.values(), {10, 20, 10, 19, 8, 17}));
}

TEST(Elementwise, BackwardCallsSkipWhatIsNotAskedFor) {
  const gr::Tensor a = tensor({2, 2}, {1, 2, 3, 4});
  const auto [da, db] = gr::ops::mul_backward(a, tensor({2}, {5, 6}), filled(a, 2), {});
  EXPECT_FALSE(da);
  EXPECT_TRUE(near(db.values(), {8, 12}));
}

TEST(Elementwise, GradientsSummedOverNothingAreZero) {
  const gr::Tensor empty = gr::Tensor::empty(on_device(gr::Spec({0, 2})));
  const gr::Tensor row = tensor({2}, {1, 2});
  EXPECT_TRUE(near(gr::ops::div_backward(empty, row, empty).db.values(), {0, 0}));
  EXPECT_TRUE(near(gr::ops::prelu_backward(empty, row, empty).dslope.values(), {0, 0}));
}

TEST(Elementwise, RejectsInvalidArguments) {
  EXPECT_TRUE(rejects("add a=2x3 b=4", {"[2, 3]", "[4]", "broadcast"}));
  EXPECT_TRUE(rejects("mul a=3 b=3 y=2x3", {"y has shape [2, 3], expected [3]"}));
  EXPECT_TRUE(rejects("mul_backward a=2x3 b=3 dy=3", {"dy has shape [3], expected [2, 3]"}));
  EXPECT_TRUE(rejects("div_backward a=2x3 b=3 dy=2x3 db=2x3", {"db has shape [2, 3]"}));
  EXPECT_TRUE(rejects("silu_backward x=2x3 dy=3", {"dy has shape [3], expected [2, 3]"}));
  EXPECT_TRUE(rejects("exp x=3:i32", {"x is i32"}));
  EXPECT_TRUE(rejects("prelu x=2x3x4 slope=4", {"slope has shape [4]", "[3]"}));
  EXPECT_TRUE(rejects("prelu x=2x3x4 slope=3x1", {"slope has shape [3, 1]"}));
  const gr::Var x = vector_of({1});
  EXPECT_TRUE(fails([&] { gr::clip(x, {.min = kNan}); }, {"clip", "min is nan"}));
  EXPECT_TRUE(fails([&] { gr::gelu(x, {.form = gr::GeluForm{7}}); }, {"gelu", "form is 7"}));
}

gr::Shape draw_shape(Draw& draw) {
  gr::Shape shape = draw.dims(draw.between(0, 4), draw.one_in(12) ? 0 : 1, 6);
  if (shape.size() > 1) shape[1] = draw.channels();
  return shape;
}

/// Drops leading axes, and shrinks some of the others to 1.
gr::Shape shrunk(Draw& draw, const gr::Shape& shape) {
  gr::Shape result;
  for (auto axis = draw.between(0, shape.size()); axis < shape.size(); ++axis) {
    result.push_back(draw.one_in(3) ? 1 : shape[axis]);
  }
  return result;
}

/// Runs `op` and, on a dy of the result's shape, `op_backward`.
void expect_both_passes(Draw& draw, const std::string& op, const std::vector<gr::Shape>& shapes,
                        const std::any& options = {}) {
  gr::Problem problem{.op = op, .options = options};
  for (const gr::Shape& shape : shapes) problem.inputs.push_back(draw.spec(shape, draw.dtype()));
  EXPECT_TRUE(agrees(draw.with_outputs(problem, draw.dtype())));

  problem.inputs.push_back(draw.spec(gr::Plan(problem).outputs()[0].shape(), draw.dtype()));
  problem.op += "_backward";
  if (std::ranges::count(gr::info().operators, problem.op) == 0) return;
  for (std::size_t i = 0; i < shapes.size(); ++i) {
    problem.outputs.push_back(draw.one_in(4) ? gr::Output() : gr::make());
  }
  EXPECT_TRUE(agrees(draw.with_outputs(problem, draw.dtype())));
}

TEST(Elementwise, UnaryOperatorsAgreeWithTheReference) {
  for_all(15, [](Draw& draw) {
    for (const char* const op : {"relu", "relu6", "sigmoid", "tanh", "silu", "gelu", "hard_sigmoid",
                                 "hard_swish", "neg", "abs", "exp", "log", "sqrt", "erf"}) {
      expect_both_passes(draw, op, {draw_shape(draw)});
    }
    const double value = draw.between(-8, 8) / 4.0;
    expect_both_passes(draw, "leaky_relu", {draw_shape(draw)}, gr::LeakyReluOptions{value});
    expect_both_passes(draw, "clip", {draw_shape(draw)}, gr::ClipOptions{value, 1});
    expect_both_passes(draw, "gelu", {draw_shape(draw)}, gr::GeluOptions{gr::GeluForm::tanh});
  });
}

TEST(Elementwise, BinaryOperatorsAgreeWithTheReference) {
  for_all(15, [](Draw& draw) {
    for (const char* const op : {"add", "sub", "mul", "div", "maximum", "minimum", "pow"}) {
      const gr::Shape shape = draw_shape(draw);
      const auto operand = [&] { return draw.one_in(2) ? shape : shrunk(draw, shape); };
      expect_both_passes(draw, op, {operand(), operand()});
    }
    const gr::Shape x = draw_shape(draw);
    const bool shared = x.size() < 2 || draw.one_in(4);
    expect_both_passes(draw, "prelu", {x, {shared ? 1 : x[1]}});
  });
}

TEST(Elementwise, ProblemsOfSeveralTasksAgreeWithTheReference) {
  EXPECT_TRUE(agrees("silu x=70001"));
  EXPECT_TRUE(
      agrees("mul_backward a=4x24x27x27 b=4x24x1x1 dy=4x24x27x27:@0,0,0,0 da=auto db=auto"));
}

}  // namespace
}  // namespace test
