#include <limits>

#include "support/property.h"

namespace test {
namespace {

TEST(Reduce, KnownAnswers) {
  const gr::Tensor x = tensor({2, 3, 2}, ramp(12), "nwc");
  EXPECT_TRUE(near(gr::ops::sum(x).values(), {66}));
  EXPECT_TRUE(near(gr::ops::sum(x, {}, {.axes = {0, -1}}).values(), {14, 22, 30}));
  EXPECT_TRUE(near(gr::ops::mean(x, {}, {.axes = 1}).values(), {2, 3, 8, 9}));
  EXPECT_TRUE(near(gr::ops::max(x, {}, {.axes = {1, 2}}).values(), {5, 11}));
  EXPECT_TRUE(near(gr::ops::sum_to(x, gr::Shape{3, 1}).values(), {14, 22, 30}));
  EXPECT_EQ(gr::ops::max(x, {}, {.axes = 1, .keep_dims = true}).shape(), gr::Shape({2, 1, 2}));
}

TEST(Reduce, TiedMaximaShareTheGradientAndNanWins) {
  const gr::Var x = gr::parameter(
      tensor({3, 4}, {1, 3, 3, 2, -kInfinity, -kInfinity, -kInfinity, -kInfinity, 1, kNan, 9, 0}));
  const gr::Var y = gr::max(x, {.axes = 1});
  EXPECT_TRUE(near(values(y), {3, -kInfinity, kNan}));
  EXPECT_TRUE(near(values(gr::grad(gr::sum(y), x)),
                   {0, 0.5, 0.5, 0, 0.25, 0.25, 0.25, 0.25, kNan, kNan, kNan, kNan}));
}

TEST(Reduce, TiedMinimaShareTheGradientAndNanWins) {
  const gr::Var x = gr::parameter(tensor({2, 3}, {1, 3, 1, 2, kNan, 0}));
  const gr::Var y = gr::min(x, {.axes = 1});
  EXPECT_TRUE(near(values(y), {1, kNan}));
  EXPECT_TRUE(near(values(gr::grad(gr::sum(y), x)), {0.5, 0, 0.5, kNan, kNan, kNan}));
}

TEST(Reduce, AnyAndAllTakeNanForTrue) {
  const gr::Tensor x = tensor({3, 2}, {0, -0.0, 1, 0, kNan, -1});
  EXPECT_EQ(gr::ops::any(x, {}, {.axes = 1}).values(), Values({0, 1, 1}));
  EXPECT_EQ(gr::ops::all(x, {}, {.axes = 1}).values(), Values({0, 0, 1}));
  EXPECT_EQ(gr::ops::any(tensor({0}, {})).values(), Values{0});
  EXPECT_EQ(gr::ops::all(tensor({0}, {})).values(), Values{1});
  EXPECT_EQ(gr::ops::sum(tensor({0}, {}, {}, gr::DType::i32)).values(), Values{0});
}

TEST(Cumsum, KnownAnswers) {
  const gr::Tensor x = tensor({4}, {1, 2, 3, 4});
  EXPECT_EQ(gr::ops::cumsum(x).values(), Values({1, 3, 6, 10}));
  EXPECT_EQ(gr::ops::cumsum(x, {}, {.exclusive = true}).values(), Values({0, 1, 3, 6}));
  EXPECT_EQ(gr::ops::cumsum(x, {}, {.reverse = true}).values(), Values({10, 9, 7, 4}));
  EXPECT_EQ(gr::ops::cumsum_backward(x, {}, {.exclusive = true}).values(), Values({9, 7, 4, 0}));
  EXPECT_TRUE(near(gr::ops::cumsum(tensor({3}, {1, kNan, 1})).values(), {1, kNan, kNan}));
  EXPECT_TRUE(rejects("cumsum x=2x3 axis=2", {"2"}));
}

TEST(Cumsum, LongLinesStayAccurate) {
  EXPECT_TRUE(agrees("cumsum x=40000 x~uniform:0.1,0.1 precision=high"));
  EXPECT_TRUE(agrees("cumsum x=2x4200x2:i32 axis=1 exclusive=true reverse=true x~integers:99"));
}

TEST(Cumsum, AgreesDownManyColumns) {
  EXPECT_TRUE(agrees("cumsum x=2x9x300 axis=1 reverse=true exclusive=true"));
  EXPECT_TRUE(agrees("cumsum x=9x300:i32 x~integers:99"));
}

TEST(Cumsum, AgreesWithTheReference) {
  for_all(30, [](Draw& draw) {
    gr::Shape shape = draw.dims(draw.between(1, 4), draw.one_in(8) ? 0 : 1, 4);
    shape[draw.between(0, shape.size() - 1)] = draw.between(1, 140);
    const gr::CumsumOptions options{draw.between(-shape.size(), shape.size() - 1), draw.one_in(2),
                                    draw.one_in(2)};
    const gr::Problem problem{
        draw.one_of({"cumsum", "cumsum_backward"}), {draw.spec(shape, draw.dtype())}, {}, options};
    EXPECT_TRUE(agrees(draw.with_outputs(problem, draw.dtype())));
  });
}

TEST(Reduce, AMaximumRoundedToSixteenBitsStillHasItsGradient) {
  const gr::Scope scope({.precision = gr::Precision::bf16});
  const gr::Var x = gr::parameter(tensor({3}, {1.001, 1.002, 0}));
  EXPECT_TRUE(near(values(gr::grad(gr::max(x), x)), {0, 1, 0}));
}

TEST(Reduce, AScalarStaysWideAtSixteenBits) {
  const gr::Scope scope({.precision = gr::Precision::f16});
  const gr::Var x = gr::constant(tensor({3}, {60000, 60000, 1}));
  EXPECT_TRUE(near(values(gr::sum(x)), {120001}));
}

TEST(Reduce, OverNothingASumIsZeroAndAMeanIsNan) {
  const gr::Tensor x = gr::Tensor::empty(gr::Spec({0, 2}));
  EXPECT_TRUE(near(gr::ops::sum(x, {}, {.axes = 0}).values(), {0, 0}));
  EXPECT_TRUE(near(gr::ops::mean(x, {}, {.axes = 0}).values(), {kNan, kNan}));
  EXPECT_EQ(gr::ops::max(x, {}, {.axes = 1}).shape(), gr::Shape{0});
}

TEST(Reduce, LongSumsStayAccurate) {
  EXPECT_TRUE(near(gr::ops::mean(filled(gr::Spec({300, 300}, gr::DType::f16), 1)).values(), {1}));
  EXPECT_TRUE(near(gr::ops::mean(filled(gr::Spec({800000}), 0.1)).values(), {0.1}, 5e-7));
  EXPECT_TRUE(agrees("mean x=16x4096 axes=1 x~uniform:0.1,0.1 precision=high"));
}

TEST(Reduce, AgreesOverRowsThatAreCutIntoParts) {
  for (const std::string op : {"sum", "mean", "max"}) {
    EXPECT_TRUE(agrees(op + " x=2x3x2100 axes=1"));
  }
}

TEST(Reduce, AgreesOverColumnsThatAreConvertedInParts) {
  EXPECT_TRUE(agrees("sum x=70x300:bf16 axes=0"));
  EXPECT_TRUE(agrees("min x=70x300:i32 axes=0 x~integers:999"));
}

TEST(Reduce, TheGradientOfAMeanFollowsAResize) {
  const gr::Var x = gr::input({2});
  const gr::Var slope = gr::grad(gr::mean(x), x);
  x.resize({4});
  EXPECT_TRUE(near(values(slope), Values(4, 0.25)));
}

TEST(Reduce, RejectsInvalidArguments) {
  EXPECT_TRUE(rejects("sum x=2x3 axes=2", {"2"}));
  EXPECT_TRUE(rejects("mean x=2x3 axes=1,-1", {"twice"}));
  EXPECT_TRUE(rejects("mean x=2x3 y=3 axes=1", {"y has shape [3], expected [2]"}));
  EXPECT_TRUE(rejects("max x=2x0 axes=1", {"x has shape [2, 0]", "axes [1]"}));
  EXPECT_TRUE(rejects("max_backward x=2x3 dy=3 axes=1", {"dy has shape [3], expected [2]"}));
  EXPECT_TRUE(rejects("mean_backward dy=3 axes=1", {"shape of dx"}));
  EXPECT_TRUE(rejects("sum_to x=2x3 y=2", {"y has shape [2]", "[2, 3]"}));
}

TEST(Reduce, AgreesWithTheReference) {
  for_all(90, [](Draw& draw) {
    const std::string op = draw.one_of({"sum", "mean", "max", "min"});
    const bool is_extreme = op == "max" || op == "min";
    gr::Shape shape = draw.dims(draw.between(0, 4), !is_extreme && draw.one_in(8) ? 0 : 1, 5);
    if (!shape.empty()) shape[draw.between(0, shape.size() - 1)] = draw.channels();
    gr::ReduceOptions options{.keep_dims = draw.one_in(2)};
    for (const std::int64_t axis : draw.permutation(shape.size())) {
      if (draw.one_in(2)) options.axes.push_back(draw.one_in(3) ? axis - shape.size() : axis);
    }
    const gr::Spec x = draw.spec(shape, draw.dtype());
    const gr::Problem forward{op, {x}, {}, options};
    EXPECT_TRUE(agrees(draw.with_outputs(forward, draw.dtype())));

    const gr::Spec dy = draw.spec(gr::Plan(forward).outputs()[0].shape(), draw.dtype());
    const auto inputs = is_extreme ? std::vector{x, dy} : std::vector{dy};
    EXPECT_TRUE(
        agrees(draw.with_outputs({op + "_backward", inputs, {shape}, options}, draw.dtype())));

    const auto linear = op == "sum" ? gr::sum : gr::mean;
    if (x.count() == 0) return;
    EXPECT_TRUE(is_adjoint([&](const gr::Var& v) { return linear(v, options); },
                           draw.spec(shape, gr::DType::f64)));
  });
}

}  // namespace
}  // namespace test
