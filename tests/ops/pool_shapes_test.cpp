// Pooling's kernels against the reference, on shapes and strides that reach each of their paths.
#include "support/property.h"

namespace test {
namespace {

using enum gr::DType;

TEST(Pool, KeepsLongSumsAccurate) {
  const gr::Tensor ones = filled(gr::Spec({1, 3, 64, 64}, f16), 1);
  EXPECT_TRUE(near(gr::ops::avg_pool(ones, {}, {.output_size = 1}).values(), {1, 1, 1}));
  EXPECT_TRUE(agrees("avg_pool x=1x1x200000 output_size=2 x~uniform:1,1.01 precision=high"));
  EXPECT_TRUE(
      agrees("avg_pool_backward dy=1x1x100000 dx=1x1x2 dy~uniform:1,1.01 output_size=100000"));
}

TEST(Pool, IgnoresTheStridesOfUnitAxes) {
  const std::vector<float> pixels{1, 4, 3, 2};
  const gr::Tensor x = gr::Tensor::wrap(pixels.data(), {1, 1, 1, 4}, {977, -5, 0, 1});
  EXPECT_TRUE(near(gr::ops::max_pool(x, {}, {}, {.kernel = {1, 2}}).y.values(), {4, 3}));
  EXPECT_TRUE(near(gr::ops::avg_pool(x, {}, {.kernel = {1, 2}}).values(), {2.5, 2.5}));
  EXPECT_TRUE(agrees(
      "max_pool_backward x=1x9x1x4:@3,1,77,9 dy=1x9x1x2:@0,2,5,1 dx=1x9x1x4:@1,4,1,1 kernel=1,2"));
}

TEST(Pool, TakesAGradientWhoseStridesAreAllZero) {
  const float eight = 8;
  const gr::Tensor dy = gr::Tensor::wrap(&eight, {1, 2, 2}, {0, 0, 0});
  const gr::Tensor x = tensor({1, 2, 4}, ramp(8));
  EXPECT_TRUE(
      near(gr::ops::avg_pool_backward(dy, x.shape(), {.kernel = 2}).values(), Values(8, 4)));
  EXPECT_TRUE(near(gr::ops::max_pool_backward(x, dy, {}, {.kernel = 2}).values(),
                   {0, 8, 0, 8, 0, 8, 0, 8}));
}

TEST(Pool, TakesEmptyTensors) {
  for (const char* const problem :
       {"max_pool x=0x3x4x4 kernel=2", "max_pool x=2x0x4 output_size=1",
        "avg_pool x=2x3x0 output_size=2", "avg_pool x=2x3x0x4 output_size=1",
        "avg_pool x=2x3x0 kernel=2 padding=1", "avg_pool_backward dy=2x3x0 dx=2x3x0 kernel=2",
        "avg_pool_backward dy=2x3x0 dx=2x3x4 output_size=0",
        "max_pool_backward x=2x3x0x4 dy=2x3x0x2 kernel=2"}) {
    EXPECT_TRUE(agrees(problem));
  }
}

TEST(Pool, SplitsLargeProblemsOverTasksAndStrips) {
  EXPECT_TRUE(agrees("max_pool x=2x8x9x601:nhwc positions=auto kernel=3 stride=2 padding=1"));
  EXPECT_TRUE(
      agrees("avg_pool_backward dy=2x8x5x301 dx=2x8x9x601 kernel=3 stride=2 padding=1 "
             "count_padding=false"));
}

TEST(Pool, SlidesAlongRowMajorRowsOfEveryLength) {
  // Rows around one and two vectors of outputs, in so few planes that some are done twice.
  for (const std::int64_t width : {7, 8, 15, 16, 17, 31, 33, 34, 65, 67}) {
    for (const std::string window :
         {"kernel=3 stride=2 padding=1", "kernel=2 round_up=true", "kernel=1 stride=2",
          "kernel=2,5 stride=1 padding=0,3/1,1", "kernel=4 stride=3,2 padding=2"}) {
      const std::string x = "1x5x4x" + std::to_string(width);
      EXPECT_TRUE(agrees(
          ("max_pool x=" + x).append(" positions=auto ~integers exact=true ").append(window)));
      for (const std::string counts : {" count_padding=true ", " count_padding=false "}) {
        const gr::check::Case forward(("avg_pool x=" + x).append(counts).append(window));
        EXPECT_TRUE(agrees(forward));
        const std::string y = to_string(gr::Plan(forward.problem).outputs()[0]);
        EXPECT_TRUE(agrees(std::string("avg_pool_backward dy=")
                               .append(y)
                               .append(" dx=")
                               .append(x)
                               .append(counts)
                               .append(window)));
      }
    }
  }
}

TEST(Pool, CutsRowMajorPlanesIntoSheets) {
  EXPECT_TRUE(agrees("max_pool x=1x3x2101 positions=auto kernel=3 stride=1 dilation=2 padding=2"));
  EXPECT_TRUE(agrees("max_pool x=1x2x3x270x9 kernel=2 stride=1,2,2"));
  EXPECT_TRUE(agrees("max_pool_backward x=3x111x14x14 dy=3x111x7x7 kernel=3 stride=2 padding=1"));
  EXPECT_TRUE(agrees("avg_pool x=1x2x4103 kernel=3 stride=2 padding=1 count_padding=false"));
  EXPECT_TRUE(agrees("avg_pool_backward dy=1x2x2052 dx=1x2x4103 kernel=3 stride=2 padding=1"));
}

TEST(Pool, FillsTheLongestLinesThatItKeeps) {
  for (const std::string reach : {"dilation=255", "dilation=256"}) {
    EXPECT_TRUE(agrees("max_pool x=1x1x2303 positions=auto kernel=2 stride=2 " + reach));
  }
  EXPECT_TRUE(agrees("avg_pool x=1x1x2302 kernel=256 stride=2"));
  EXPECT_TRUE(agrees("avg_pool x=1x1x600 kernel=2 stride=1 padding=700"));
}

TEST(Pool, SpillsOnlyOntoPlanesThatAreYetToBeWritten) {
  for (const std::string planes : {"3", "4", "5", "7", "8", "11", "13"}) {
    const auto shape = [&](const char* plane) { return ("1x" + planes).append(plane); };
    EXPECT_TRUE(agrees("max_pool x=" + shape("x2x10") + " positions=auto kernel=2"));
    EXPECT_TRUE(agrees("avg_pool_backward dy=" + shape("x1x5") + " dx=" + shape("x2x10 kernel=2")));
  }
}

TEST(Pool, EnlargesTheGradientOfTiles) {
  for (const std::string shapes : {
           "dy=3x50x7x7 dx=3x50x14x14 kernel=2",
           "dy=1x3x17 dx=1x3x34 kernel=2 divisor=3",
           "dy=1x2x3x2x9 dx=1x2x3x6x18 kernel=1,3,2",
           "dy=1x2x2x2x9 dx=1x2x4x4x18 kernel=2",
           "dy=1x2x3x8 dx=1x2x7x16 kernel=2",
           "dy=1x2x3x8 dx=1x2x6x17 kernel=2",
           "dy=1x2x3x8 dx=1x2x6x15 kernel=2 round_up=true",
           "dy=1x1x2x1024 dx=1x1x4x2048 kernel=2",
           "dy=1x1x2x1024 dx=1x1x6x2048 kernel=3,2",
           "dy=1x1x2x1025 dx=1x1x2x2050 kernel=1,2",
       }) {
    EXPECT_TRUE(agrees("avg_pool_backward " + shapes));
  }
}

TEST(Pool, StreamsAnEnlargedGradient) {
  const gr::Tensor dy = random(gr::Spec({1, 21, 251, 249}));
  const gr::Tensor dx =
      gr::ops::avg_pool_backward(dy, gr::Shape{1, 21, 502, 498}, {.kernel = 2}, {.threads = 2});
  EXPECT_TRUE(
      near(gr::ops::avg_pool(dx, {}, {.kernel = 2, .divisor = 1}).values(), dy.values(), 1e-7));
}

TEST(Pool, ChoosesTheFirstTieAndTheLastNanAcrossRowsAndLayers) {
  const gr::check::Generator rare_nans{
      "nans", [](std::span<double> all, auto, auto) {
        constexpr std::array kValues{kNan, 1., 1., 0., 0., -kInfinity, -kInfinity, -kInfinity};
        for (std::size_t i = 0; i < all.size(); ++i) all[i] = kValues[i * i * 7 % 89 % 8];
      }};
  for (const std::string problem :
       {"x=1x5x6x37 kernel=3 stride=2 padding=1", "x=1x2x5x19 kernel=2 stride=1 padding=1",
        "x=1x2x3x4x11 kernel=2 stride=1"}) {
    for (const std::string positions : {" positions=auto", ""}) {
      gr::check::Case what(("max_pool exact=true " + problem).append(positions));
      what.generators["x"] = rare_nans;
      EXPECT_TRUE(agrees(what));
    }
  }
}

TEST(Pool, KeepsNanAndInfinityOutOfTheNeighbouringRows) {
  Values x(24, -kInfinity);
  x[6] = x[7] = x[16] = kNan;
  const gr::Tensor planes = tensor({1, 1, 3, 8}, x);
  const auto [y, positions] = gr::ops::max_pool(
      planes, {}, gr::make(), {.kernel = {1, 3}, .stride = {1, 2}, .padding = {0, 1}});
  constexpr double kLow = -kInfinity;
  EXPECT_TRUE(
      near(y.values(), {kLow, kLow, kLow, kNan, kLow, kLow, kLow, kLow, kNan, kLow, kLow, kLow}));
  EXPECT_TRUE(near(positions.values(), {0, 1, 3, 7, 8, 9, 11, 13, 16, 17, 19, 21}));
  const Values means =
      gr::ops::avg_pool(planes, {}, {.kernel = {1, 3}, .stride = 1, .padding = {0, 1}}).values();
  EXPECT_TRUE(near(Values(means.begin() + 8, means.begin() + 16), Values(8, kLow)));
}

/// The result takes 9 GB.
TEST(SlowPool, ReachesTheFarEndOfAHugeTensor) {
  constexpr std::int64_t kBatch = (1 << 15) + 1;
  const gr::Tensor dy = gr::Tensor::zeros(gr::Spec({kBatch, 64, 2}, f32, "nwc"));
  dy.mutable_data<float>()[dy.count() - 1] = 512;
  const gr::Tensor dx =
      gr::ops::avg_pool_backward(dy, gr::Shape{kBatch, 64, 1024}, {.kernel = 512});
  ASSERT_GT(dx.count(), std::int64_t{1} << 31);
  EXPECT_EQ(dx.data<float>()[dx.offset({kBatch - 1, 63, 1023})], 1);
  EXPECT_EQ(dx.data<float>()[dx.offset({kBatch - 1, 63, 511})], 0);
}

TEST(Pool, WidensPositionsForAHugePlane) {
  const gr::Spec x({1, 1, 65536, 32769});
  const gr::Problem problem{"max_pool", {x}, {{}, gr::make()}, gr::MaxPoolOptions{.kernel = 2}};
  EXPECT_EQ(gr::Plan(problem).outputs()[1].dtype(), i64);
  EXPECT_TRUE(
      rejects("max_pool x=1x1x65536x32769 positions=i32 kernel=2", {"positions is i32", "i64"}));
}

/// A shape, and options whose windows all hold an input.
template <class Options>
std::pair<gr::Shape, Options> draw_pooling(Draw& draw) {
  const int axes = static_cast<int>(draw.between(1, 3));
  gr::Shape shape{draw.between(1, 3), axes == 3 ? draw.between(1, 9) : draw.channels()};
  Options options;
  gr::Ints dilation, begin, end;
  for (int axis = 0; axis < axes; ++axis) {
    const std::int64_t kernel = draw.between(1, 4);
    options.kernel.push_back(kernel);
    options.stride.push_back(draw.between(1, 4));
    dilation.push_back(requires { options.dilation; } && axes < 3 ? draw.between(1, 3) : 1);
    shape.push_back((kernel - 1) * dilation.back() + draw.between(2, 6));
    begin.push_back(draw.between(0, kernel - 1));
    end.push_back(draw.between(0, kernel - 1));
    if (options.stride.back() > 1 && draw.one_in(5)) end[axis] = -1;
  }
  if (draw.one_in(4)) return {shape, {.output_size = draw.dims(axes, 1, draw.one_of({1, 7}))}};
  if constexpr (requires { options.dilation; }) options.dilation = dilation;
  options.padding = draw.one_in(5) ? gr::Padding::same() : gr::Padding::sides(begin, end);
  options.round_up = std::ranges::min(end) >= 0 && draw.one_in(2);
  return {shape, options};
}

TEST(Pool, MaxAgreesWithTheReference) {
  for_all(60, [](Draw& draw) {
    auto [shape, options] = draw_pooling<gr::MaxPoolOptions>(draw);
    const gr::DType dtype = draw.dtype();
    const gr::Spec x = draw.spec(shape, dtype);
    const gr::Shape pooled = gr::Plan({"max_pool", {x}, {}, options}).outputs()[0].shape();
    const gr::Spec dy = draw.spec(pooled, dtype);
    const gr::Spec positions = draw.spec(pooled, draw.one_of({i32, i64}));
    EXPECT_TRUE(agrees(
        draw.with_outputs({"max_pool_backward_saved", {positions, dy}, {shape}, options}, dtype)));

    options.ties = draw.one_of({gr::Ties::first, gr::Ties::all});
    const gr::Spec y = draw.one_in(2) ? draw.spec(pooled, dtype) : gr::Spec();
    for (const gr::Problem& problem :
         {gr::Problem{"max_pool", {x}, {{}, draw.one_in(2) ? positions : gr::Spec()}, options},
          gr::Problem{"max_pool_backward", {x, y, dy}, {}, options}}) {
      gr::check::Case what = draw.with_outputs(problem, dtype);
      if (draw.one_in(2)) what.generators["x"] = gr::check::small_integers();
      EXPECT_TRUE(agrees(what));
    }
  });
}

TEST(Pool, AverageAgreesWithTheReferenceAndItsAdjoint) {
  for_all(80, [](Draw& draw) {
    auto [shape, drawn] = draw_pooling<gr::AvgPoolOptions>(draw);
    gr::AvgPoolOptions options = drawn;
    options.count_padding = draw.one_in(2);
    if (draw.one_in(4)) options.divisor = draw.one_of({-3, 1, 7});
    if (options.output_size.empty() && draw.one_in(5)) options.padding = draw.between(2, 5);
    const gr::DType dtype = draw.dtype();
    const auto forward =
        draw.with_outputs({"avg_pool", {draw.spec(shape, dtype)}, {}, options}, dtype);
    EXPECT_TRUE(agrees(forward));
    const gr::Spec dy = draw.spec(*forward.problem.outputs[0].shape, dtype);
    EXPECT_TRUE(agrees(draw.with_outputs({"avg_pool_backward", {dy}, {shape}, options}, dtype)));
    EXPECT_TRUE(is_adjoint([&](const gr::Var& x) { return gr::avg_pool(x, options); },
                           gr::Spec(shape, f64)));
  });
}

}  // namespace
}  // namespace test
