#include <algorithm>
#include <limits>

#include "support/property.h"

namespace test {
namespace {

using enum gr::Interpolation;

Values resized(const Values& line, const gr::ResizeOptions& options) {
  return gr::ops::resize(tensor({1, 1, std::ssize(line)}, line), {}, options).values();
}

TEST(Resize, PicksTheNearestInput) {
  EXPECT_TRUE(near(resized({1, 2}, {.scale = 2}), {1, 1, 2, 2}));
  EXPECT_TRUE(near(resized(ramp(3), {.size = 5}), {0, 0, 1, 1, 2}));
  EXPECT_TRUE(near(resized(ramp(3), {.size = 5, .mode = nearest_exact}), {0, 0, 1, 2, 2}));
  EXPECT_TRUE(near(resized(ramp(6), {.size = 2}), {0, 3}));
  EXPECT_TRUE(near(resized(ramp(6), {.size = 2, .mode = nearest_exact}), {1, 4}));
}

TEST(Resize, Interpolates) {
  EXPECT_TRUE(near(resized({0, 4}, {.scale = 2, .mode = linear}), {0, 1, 3, 4}));
  EXPECT_TRUE(near(resized({0, 4}, {.size = 5, .mode = linear, .align_corners = true}), ramp(5)));
  EXPECT_TRUE(near(resized({3, 4}, {.size = 1, .mode = linear, .align_corners = true}), {3}));

  const gr::Var x = gr::parameter(tensor({1, 1, 2, 2}, {1, 2, 3, 4}));
  const gr::Var y = gr::resize(x, {.size = {3, 4}, .mode = linear});
  EXPECT_TRUE(near(values(y), {1, 1.25, 1.75, 2, 2, 2.25, 2.75, 3, 3, 3.25, 3.75, 4}));
  EXPECT_TRUE(near(values(gr::grad(gr::sum(y), x)), {3, 3, 3, 3}));
}

TEST(Resize, HasKeysCubic) {
  const Values spike{0, 0, 32, 0, 0};
  EXPECT_TRUE(near(resized(spike, {.size = 9, .mode = cubic, .align_corners = true}),
                   {0, -3, 0, 19, 32, 19, 0, -3, 0}));
  EXPECT_TRUE(near(
      resized(spike, {.size = 9, .mode = cubic, .align_corners = true, .cubic_coefficient = -0.5}),
      {0, -2, 0, 18, 32, 18, 0, -2, 0}));
}

TEST(Resize, StretchesItsFilterOverAllInputs) {
  const Values row{0, 0, 0, 0, 8, 0, 0, 0};
  EXPECT_TRUE(near(resized(row, {.size = 4, .mode = linear}), {0, 0, 4, 0}));
  EXPECT_TRUE(near(resized(row, {.size = 4, .mode = linear, .antialias = true}), {0, 1, 3, 0}));
}

TEST(Resize, DropsTheTapsOutsideOrGivesThemTheEdge) {
  gr::ResizeOptions options{.size = 2, .mode = linear, .antialias = true};
  EXPECT_TRUE(near(resized({56, 0, 0, 0}, options), {24, 0}, 1e-5));
  options.exclude_outside = false;
  EXPECT_TRUE(near(resized({56, 0, 0, 0}, options), {28, 0}));
}

TEST(Resize, StepsByTheScaleThatItWasGiven) {
  EXPECT_TRUE(near(resized(ramp(5), {.scale = 0.5, .mode = linear}), {0.5, 2.5}));
  EXPECT_TRUE(near(resized(ramp(5), {.size = 2, .mode = linear}), {0.75, 3.25}));
}

TEST(Resize, CopiesAnAxisThatItsScaleLeavesAsLong) {
  EXPECT_TRUE(near(resized(ramp(5), {.scale = 1.1, .mode = linear}), ramp(5)));
}

TEST(Resize, KeepsAnInfinityToItsOwnOutputs) {
  const double infinity = std::numeric_limits<double>::infinity();
  EXPECT_TRUE(near(resized({1, infinity}, {.size = 3, .mode = linear}), {1, infinity, infinity}));
}

TEST(Resize, TakesTheSizeOfItsOutput) {
  EXPECT_TRUE(
      near(gr::ops::resize(tensor({1, 1, 2}, {1, 2}), gr::Shape{1, 1, 4}).values(), {1, 1, 2, 2}));
}

TEST(Resize, TakesEmptyTensorsLongRowsAndLongSums) {
  EXPECT_TRUE(agrees("resize x=0x3x4 scale=2"));
  EXPECT_TRUE(agrees("resize_backward dy=2x3x0x2 dx=2x3x1x4 scale=0.5 mode=linear"));
  EXPECT_TRUE(agrees("resize_backward dy=2x3x0x2 dx=2x3x1x4 scale=0.5 mode=cubic antialias=true"));
  EXPECT_TRUE(agrees("resize x=1x2x5000 size=2 mode=cubic antialias=true x~uniform:1,1.01"));
  EXPECT_TRUE(agrees("resize x=2x8x3x200:nhwc scale=2.3 mode=linear"));
  EXPECT_TRUE(agrees("resize_backward dy=1x1x300x300 dx=1x1x1x1 dy~uniform:1,1.01 precision=high"));
}

TEST(Resize, FollowsAResizedInput) {
  const gr::Var x = gr::input({1, 1, 2});
  const gr::Var y = gr::resize(x, {.scale = 2});
  const gr::Var dx = gr::grad(gr::sum(y), x);
  x.resize({1, 1, 3});
  std::ranges::copy(ramp(3), x.write<double>().begin());
  EXPECT_TRUE(near(values(y), {0, 0, 1, 1, 2, 2}));
  EXPECT_TRUE(near(values(dx), {2, 2, 2}));
}

TEST(Resize, RejectsInvalidArguments) {
  EXPECT_TRUE(rejects("resize x=4x4 scale=2", {"x has shape [4, 4]"}));
  EXPECT_TRUE(rejects("resize x=1x1x0 size=2", {"x has shape [1, 1, 0]", "empty"}));
  EXPECT_TRUE(rejects("resize x=1x1x4", {"shape of y"}));
  EXPECT_TRUE(rejects("resize x=1x1x4 y=1x2x4", {"y has shape [1, 2, 4]"}));
  EXPECT_TRUE(rejects("resize x=1x1x4 y=4", {"cannot be resized to [4]"}));
  EXPECT_TRUE(rejects("resize x=1x1x4 size=2 scale=2", {"both size and scale"}));
  EXPECT_TRUE(rejects("resize x=1x1x4 size=-2", {"size is [-2]"}));
  EXPECT_TRUE(rejects("resize x=1x1x4 scale=2,2", {"scale has 2 values"}));
  EXPECT_TRUE(rejects("resize x=1x1x4 scale=0", {"scale is 0"}));
  EXPECT_TRUE(rejects("resize x=1x1x4 scale=1e30", {"scale is 1e+30"}));
  EXPECT_TRUE(rejects("resize x=1x1x4 scale=2 align_corners=true", {"mode is nearest"}));
  EXPECT_TRUE(rejects("resize x=1x1x4 scale=2 antialias=true", {"antialias is set", "nearest"}));
  EXPECT_TRUE(rejects("resize x=1x1x4 scale=2 mode=cubic cubic_coefficient=1", {"is 1, expected"}));
  EXPECT_TRUE(rejects("resize_backward dy=1x1x7 dx=1x1x4 scale=2", {"dy has shape", "[1, 1, 8]"}));
  EXPECT_TRUE(fails([] { resized({1}, {.scale = std::numeric_limits<double>::quiet_NaN()}); },
                    {"scale is nan"}));
  EXPECT_TRUE(fails([] { gr::resize(gr::input({1, 1, 2}), {}); }, {"neither size nor scale"}));
}

TEST(Resize, AgreesWithTheReferenceAndItsAdjoint) {
  for_all(80, [](Draw& draw) {
    const int axes = static_cast<int>(draw.between(1, 3));
    gr::Shape shape{draw.between(1, 2), axes == 3 ? draw.between(1, 9) : draw.channels()};
    gr::ResizeOptions options{.mode = draw.one_of({nearest, nearest_exact, linear, linear, cubic})};
    if (options.mode == linear || options.mode == cubic) {
      options.align_corners = draw.one_in(2);
      options.antialias = draw.one_in(3);
      if (draw.one_in(3)) options.exclude_outside = !options.antialias;
      if (draw.one_in(3)) options.cubic_coefficient = -1;
    }
    const bool by_size = draw.one_in(2);
    for (int axis = 0; axis < axes; ++axis) {
      shape.push_back(draw.between(1, 12 / axes));
      if (by_size) options.size.push_back(draw.between(1, 24 / axes));
      if (!by_size) options.scale.factors.push_back(draw.one_of({0.4, 0.75, 1.1, 1.7, 2.0, 3.0}));
    }
    const gr::DType dtype = draw.dtype();
    const auto forward =
        draw.with_outputs({"resize", {draw.spec(shape, dtype)}, {}, options}, dtype);
    EXPECT_TRUE(agrees(forward));
    const gr::Spec dy = draw.spec(*forward.problem.outputs[0].shape, dtype);
    EXPECT_TRUE(agrees(draw.with_outputs({"resize_backward", {dy}, {shape}, options}, dtype)));
    EXPECT_TRUE(is_adjoint([&](const gr::Var& x) { return gr::resize(x, options); },
                           gr::Spec(shape, gr::DType::f64)));
  });
}

}  // namespace
}  // namespace test
