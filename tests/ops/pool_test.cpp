#include <algorithm>
#include <limits>

#include "support/property.h"

namespace test {
namespace {

using enum gr::DType;
constexpr std::array kPrecisions{gr::Precision::high, gr::Precision::normal, gr::Precision::f16,
                                 gr::Precision::bf16};

Values twice(Values values) {
  const Values once = values;
  values.insert(values.end(), once.begin(), once.end());
  return values;
}

// The figures of MNN's pooling-gradient test: a kernel of 3 at a stride of 2.
const Values kMnnX{
    0.31,   0.0156,  0.0765,  0.1872,  0.2949,  0.2949, 0.0052,   //
    0.0455, 0.3,     0.1872,  -0.1304, 0.2939,  0.2949, 0.2437,   //
    -0.033, 0.0641,  0.2934,  0.0452,  -0.1621, 0.2534, 0.3948,   //
    0.2203, -0.0665, 0.1727,  0.1119,  -0.157,  0.126,  0.3523,   //
    0.2305, 0.1664,  0.1277,  0.4092,  -0.1601, 0.0929, 0.1138,   //
    0.2331, 0.3501,  0.3382,  0.2309,  0.2175,  0.0826, -0.1567,  //
    0.032,  0.1205,  -0.0566, 0.1267,  -0.0004, 0.293,  0.2353,
};
const Values kMnnDy{1, 2, 3, 2, 3, 1, 3, 1, 2};
const Values kMnnMaxDx{
    1, 0, 0, 0, 2, 0, 0,  //
    0, 0, 0, 0, 0, 0, 0,  //
    0, 0, 2, 0, 0, 0, 4,  //
    0, 0, 0, 0, 0, 0, 0,  //
    0, 0, 0, 4, 0, 0, 0,  //
    0, 3, 0, 0, 0, 0, 0,  //
    0, 0, 0, 0, 0, 2, 0,
};
const Values kMnnAverageDx{
    0.111111, 0.111111, 0.333333, 0.222222, 0.555556, 0.333333, 0.333333,  //
    0.111111, 0.111111, 0.333333, 0.222222, 0.555556, 0.333333, 0.333333,  //
    0.333333, 0.333333, 0.888889, 0.555556, 1,        0.444444, 0.444444,  //
    0.222222, 0.222222, 0.555556, 0.333333, 0.444444, 0.111111, 0.111111,  //
    0.555556, 0.555556, 1,        0.444444, 0.777778, 0.333333, 0.333333,  //
    0.333333, 0.333333, 0.444444, 0.111111, 0.333333, 0.222222, 0.222222,  //
    0.333333, 0.333333, 0.444444, 0.111111, 0.333333, 0.222222, 0.222222,
};

using Gradient = std::function<gr::Var(const gr::Var& x, const gr::Var& dy)>;

/// From `nchw` to either form of NC4HW4 and back, in f32 and f64, at every precision.
void expect_mnn_answer(const Gradient& gradient, const Values& expected, double tolerance) {
  for (const gr::Precision precision : kPrecisions) {
    const gr::Scope scope({.precision = precision, .device = device()});
    const bool narrow = precision == gr::Precision::f16 || precision == gr::Precision::bf16;
    for (const gr::DType dtype : {f32, f64}) {
      for (const char* const packed : {"nChw4c", "Cnhw4c"}) {
        const gr::Var x = gr::input({1, 1, 7, 7}, dtype);
        const gr::Var dy = gr::input({1, 1, 3, 3}, dtype);
        const gr::Var dx = gradient(gr::to_layout(x, packed), gr::to_layout(dy, packed));
        std::ranges::copy(kMnnX, x.write<double>().begin());
        std::ranges::copy(kMnnDy, dy.write<double>().begin());
        EXPECT_EQ(dx.spec().layout().to_string(), packed);
        // MNN allows 16-bit types a tenth of the largest value. A hundredth is enough.
        EXPECT_TRUE(near(values(gr::to_layout(dx, "nchw")), expected,
                         narrow ? 0.01 * std::ranges::max(expected) : tolerance));
      }
    }
  }
}

TEST(Pool, GivesMnnsMaxGradient) {
  for (const gr::Ties ties : {gr::Ties::first, gr::Ties::all}) {
    const gr::MaxPoolOptions options{.kernel = 3, .stride = 2, .ties = ties};
    expect_mnn_answer([&](const gr::Var& x,
                          const gr::Var& dy) { return gr::grad(gr::max_pool(x, options), x, dy); },
                      kMnnMaxDx, 0);
    expect_mnn_answer(
        [&](const gr::Var& x, const gr::Var& dy) { return gr::max_pool_backward(x, dy, options); },
        kMnnMaxDx, 0);
    expect_mnn_answer(
        [&](const gr::Var& x, const gr::Var& dy) {
          return gr::max_pool_backward(x, gr::max_pool(x, options), dy, options);
        },
        kMnnMaxDx, 0);
  }
  expect_mnn_answer(
      [](const gr::Var& x, const gr::Var& dy) {
        const gr::MaxPoolOptions options{.kernel = 3, .stride = 2};
        const gr::Var positions = gr::max_pool_with_positions(x, options).positions;
        return gr::max_pool_backward_saved(x, positions, dy, options);
      },
      kMnnMaxDx, 0);
}

TEST(Pool, GivesMnnsAverageGradient) {
  const gr::AvgPoolOptions options{.kernel = 3, .stride = 2, .divisor = 9};
  expect_mnn_answer([&](const gr::Var& x,
                        const gr::Var& dy) { return gr::grad(gr::avg_pool(x, options), x, dy); },
                    kMnnAverageDx, 1e-6);
  expect_mnn_answer(
      [&](const gr::Var& x, const gr::Var& dy) { return gr::avg_pool_backward(x, dy, options); },
      kMnnAverageDx, 1e-6);
}

// The figures of DAPHNE's pooling-backward test, for each of two images: a kernel of 2 at a stride
// of 2, with a padding of 1.
const Values kDaphneAverageDx{
    0.25, 0.5, 0.5, 0.75, 1, 1, 0.75, 1, 1,  //
    1.25, 1.5, 1.5, 1.75, 2, 2, 1.75, 2, 2,  //
    2.25, 2.5, 2.5, 2.75, 3, 3, 2.75, 3, 3,
};
const Values kDaphneMaxDx{
    1, 0, 2,  0, 0, 0, 3,  0, 4,  //
    5, 0, 6,  0, 0, 0, 7,  0, 8,  //
    9, 0, 10, 0, 0, 0, 11, 0, 12,
};

/// On the caller's row-major N x (C·H·W) matrices.
template <class T>
void expect_daphne_answers(const gr::Context& context) {
  const auto matrix = [](const Values& values) {
    return std::vector<T>(values.begin(), values.end());
  };
  const std::vector<T> inputs = matrix(ramp(54, 1));
  const std::vector<T> slopes = matrix(twice(ramp(12, 1)));
  std::vector<T> result(54, -1);
  const auto placed = [](const gr::Tensor& own) {
    return on_cpu() ? own : tensor(own.shape(), own.values(), {}, own.dtype());
  };
  const gr::Tensor x = placed(gr::Tensor::wrap(inputs.data(), {2, 3, 3, 3}));
  const gr::Tensor dy = placed(gr::Tensor::wrap(slopes.data(), {2, 3, 2, 2}));
  const gr::Tensor dx = placed(gr::Tensor::wrap(result.data(), {2, 3, 3, 3}));

  gr::ops::avg_pool_backward(dy, dx, {.kernel = 2, .padding = 1, .divisor = 4}, context);
  EXPECT_EQ(dx.values(), twice(kDaphneAverageDx));
  gr::ops::max_pool_backward(x, dy, dx, {.kernel = 2, .padding = 1}, context);
  EXPECT_EQ(dx.values(), twice(kDaphneMaxDx));
}

TEST(Pool, GivesDaphnesGradients) {
  for (const gr::Precision precision : kPrecisions) {
    expect_daphne_answers<float>({.precision = precision});
    expect_daphne_answers<double>({.precision = precision});
  }
}

gr::Var plane(const gr::Shape& spatial, const Values& pixels) {
  gr::Shape shape{1, 1};
  for (const std::int64_t extent : spatial) shape.push_back(extent);
  return gr::parameter(tensor(shape, pixels));
}

Values slope_of_sum(const gr::Var& y, const gr::Var& x) { return values(gr::grad(gr::sum(y), x)); }

TEST(Pool, RoundsUpButStartsNoWindowInThePadding) {
  const gr::Var y =
      gr::max_pool(plane({6, 7}, ramp(42)), {.kernel = 1, .stride = 2, .round_up = true});
  EXPECT_EQ(y.shape(), gr::Shape({1, 1, 3, 4}));
  EXPECT_TRUE(near(values(y), {0, 2, 4, 6, 14, 16, 18, 20, 28, 30, 32, 34}));
}

TEST(Pool, DividesByTheWindowClippedToThePaddedInput) {
  const gr::Var square = plane({4, 4}, ramp(16, 1));
  EXPECT_TRUE(
      near(values(gr::avg_pool(square, {.kernel = 3, .stride = 2, .padding = 1, .round_up = true})),
           {14. / 9, 10. / 3, 2, 19. / 3, 11, 6, 4.5, 7.5, 4}, 1e-6));

  const gr::Var five = plane({5}, ramp(5));
  EXPECT_TRUE(near(slope_of_sum(gr::avg_pool(five, {.kernel = 2, .round_up = true}), five),
                   {.5, .5, .5, .5, 1}));
}

TEST(Pool, HasThreeDivisors) {
  const gr::Var ones = plane({2, 2}, {1, 1, 1, 1});
  gr::AvgPoolOptions options{.kernel = 2, .stride = 1, .padding = gr::Padding::sides(0, 1)};
  EXPECT_TRUE(near(values(gr::avg_pool(ones, options)), {1, .5, .5, .25}));
  options.count_padding = false;
  EXPECT_TRUE(near(values(gr::avg_pool(ones, options)), {1, 1, 1, 1}));
  options.divisor = 8;
  EXPECT_TRUE(near(values(gr::avg_pool(ones, options)), {.5, .25, .25, .125}));
}

TEST(Pool, AveragesAWindowOfPaddingToZero) {
  const gr::Var x = plane({2}, {3, 5});
  const gr::Var y = gr::avg_pool(x, {.kernel = 2, .padding = 2, .count_padding = false});
  EXPECT_TRUE(near(values(y), {0, 4, 0}));
  EXPECT_TRUE(near(slope_of_sum(y, x), {.5, .5}));
}

TEST(Pool, GivesPyTorchsPositionsUnderDilation) {
  const gr::Var x = plane({3, 4}, {5, 1, 2, 9, 99, 99, 99, 99, 3, 0, 7, 4});
  const auto [y, positions] =
      gr::max_pool_with_positions(x, {.kernel = 2, .stride = 1, .dilation = 2});
  EXPECT_TRUE(near(values(y), {7, 9}));
  EXPECT_TRUE(near(values(positions), {10, 3}));
  EXPECT_EQ(positions.dtype(), i32);
}

TEST(Pool, AdaptsItsWindows) {
  const gr::Var x = plane({5}, {1, 8, 3, 4, 2});
  EXPECT_TRUE(near(values(gr::adaptive_avg_pool(x, 3)), {4.5, 5, 3}));
  EXPECT_TRUE(near(values(gr::adaptive_max_pool(x, 3)), {8, 8, 4}));
  EXPECT_TRUE(near(slope_of_sum(gr::adaptive_max_pool(x, 3), x), {0, 2, 0, 1, 0}));
  EXPECT_TRUE(near(values(gr::global_max_pool(x)), {8}));
  EXPECT_TRUE(near(values(gr::global_avg_pool(x)), {3.6}, 1e-6));
}

TEST(Pool, LetsNoPaddingBeatMinusInfinity) {
  const gr::Var x = plane({2, 2}, Values(4, -kInfinity));
  const gr::Var y = gr::max_pool(x, {.kernel = 4, .padding = 1});
  EXPECT_TRUE(near(values(y), {-kInfinity}));
  EXPECT_TRUE(
      near(values(gr::max_pool_backward(x, plane({1, 1}, {1}), {.kernel = 2})), {1, 0, 0, 0}));
  EXPECT_TRUE(near(slope_of_sum(y, x), {1, 0, 0, 0}));
}

TEST(Pool, LetsNanWinInEveryChannel) {
  const gr::check::Generator with_nans{"nans", [](std::span<double> all, auto, auto) {
                                         for (std::size_t i = 0; i < all.size(); ++i) {
                                           all[i] = i % 3 == 1 ? kNan : i % 7;
                                         }
                                       }};
  for (gr::check::Case what : {"max_pool x=1x59x9 positions=auto kernel=4 stride=2",
                               "max_pool_backward x=1x59x9 dy=1x59x3 kernel=4 stride=2 ties=all"}) {
    what.generators["x"] = with_nans;
    EXPECT_TRUE(agrees(what));
  }
  for (const std::int64_t channels : {3, 16, 59}) {
    for (int place = 0; place < 3; ++place) {
      Values pixels{1, kInfinity, 2};
      pixels[place] = kNan;
      const gr::Var x = gr::broadcast(plane({3}, pixels), {1, channels, 3});
      EXPECT_TRUE(near(values(gr::global_max_pool(x)), Values(channels, kNan)));
    }
  }
}

TEST(Pool, GivesATieToTheFirstOrToAll) {
  const gr::Var x = plane({2, 2}, {1, 2, 2, 2});
  EXPECT_TRUE(near(slope_of_sum(gr::max_pool(x, {.kernel = 2}), x), {0, 1, 0, 0}));
  EXPECT_TRUE(
      near(slope_of_sum(gr::max_pool(x, {.kernel = 2, .ties = gr::Ties::all}), x), {0, 1, 1, 1}));
}

TEST(Pool, FindsTiesWhereTheMaximaWereRounded) {
  const gr::Var x = plane({2}, {0.1, 0.3});
  const gr::Scope scope({.precision = gr::Precision::bf16, .device = device()});
  EXPECT_TRUE(near(slope_of_sum(gr::max_pool(x, {.kernel = 2, .ties = gr::Ties::all}), x), {0, 1}));
}

TEST(Pool, LeavesUnreadInputsAZeroGradient) {
  const gr::Var x = plane({6, 6}, ramp(36));
  for (const gr::Var& y :
       {gr::max_pool(x, {.kernel = 3, .stride = 2}), gr::avg_pool(x, {.kernel = 3, .stride = 2})}) {
    const Values dx = slope_of_sum(y, x);
    ASSERT_EQ(dx.size(), 36U);
    for (std::size_t i = 0; i < 6; ++i) EXPECT_TRUE(dx[30 + i] == 0 && dx[6 * i + 5] == 0);
    EXPECT_GT(dx[28], 0);
  }
}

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
  EXPECT_TRUE(
      near(gr::ops::max_pool_backward(x, dy, {}, {.kernel = 2}).values(), twice({0, 8, 0, 8})));
}

TEST(Pool, TakesEmptyTensors) {
  for (const char* const problem :
       {"max_pool x=0x3x4x4 kernel=2", "max_pool x=2x0x4 output_size=1",
        "avg_pool x=2x3x0 output_size=2", "avg_pool x=2x3x0x4 output_size=1",
        "avg_pool x=2x3x0 kernel=2 padding=1", "avg_pool_backward dy=2x3x0 dx=2x3x1 kernel=2",
        "avg_pool_backward dy=2x3x0 dx=2x3x4 output_size=0",
        "max_pool_backward x=2x3x1x4 dy=2x3x0x2 kernel=2"}) {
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

TEST(Pool, RejectsInvalidArguments) {
  EXPECT_TRUE(rejects("max_pool x=4x4 kernel=2", {"x has shape [4, 4]", "3 to 5 axes"}));
  EXPECT_TRUE(rejects("max_pool x=1x1x4:i32 kernel=2", {"x is i32"}));
  EXPECT_TRUE(rejects("max_pool x=1x1x4", {"kernel is missing"}));
  EXPECT_TRUE(rejects("max_pool x=1x1x4 kernel=0", {"kernel is [0]"}));
  EXPECT_TRUE(rejects("max_pool x=1x1x4 kernel=2,2", {"kernel is [2, 2]", "1 spatial"}));
  EXPECT_TRUE(rejects("max_pool x=1x1x4 kernel=2 stride=0", {"stride is [0]"}));
  EXPECT_TRUE(rejects("max_pool x=1x1x4 kernel=2 dilation=0", {"dilation is [0]"}));
  EXPECT_TRUE(rejects("max_pool x=1x1x4 kernel=2 padding=2", {"only padding"}));
  EXPECT_TRUE(
      rejects("max_pool x=1x1x2 kernel=2 stride=1 dilation=3 padding=3/3", {"only padding"}));
  EXPECT_TRUE(rejects("max_pool x=1x1x0 output_size=1", {"only padding"}));
  EXPECT_TRUE(rejects("max_pool x=1x1x4 kernel=2 positions=u8", {"positions is u8"}));
  EXPECT_TRUE(rejects("avg_pool x=1x1x4 kernel=7 stride=1", {"does not fit"}));
  EXPECT_TRUE(rejects("avg_pool x=1x1x4 kernel=2 padding=-1", {"padding is [-1]"}));
  EXPECT_TRUE(rejects("avg_pool x=1x1x4 kernel=2 divisor=0", {"divisor is 0"}));
  EXPECT_TRUE(rejects("avg_pool x=1x1x4 kernel=2 output_size=2", {"output_size", "no kernel"}));
  EXPECT_TRUE(rejects("avg_pool x=1x1x4 output_size=-1", {"output_size is [-1]"}));
  EXPECT_TRUE(rejects("avg_pool x=1x1x4 y=1x1x3 kernel=2", {"y has shape [1, 1, 3]", "[1, 1, 2]"}));
  EXPECT_TRUE(rejects("avg_pool_backward dy=1x1x2 kernel=2", {"shape of dx"}));
  EXPECT_TRUE(rejects("avg_pool_backward dy=1x1x3 dx=1x1x4 kernel=2", {"dy has shape"}));
  EXPECT_TRUE(rejects("max_pool_backward x=1x1x4 y=1x1x3 dy=1x1x2 kernel=2", {"y has shape"}));
  EXPECT_TRUE(
      rejects("max_pool_backward_saved positions=1x1x2:i32 dy=1x1x2 dx=1x1x4 kernel=2 ties=all",
              {"ties is all"}));
}

TEST(Pool, RejectsAPositionOutsideThePlaneBeforeItWrites) {
  const gr::Tensor dx = filled(gr::Spec({1, 1, 4}), 7);
  for (const std::int64_t bad : {std::int64_t{-1}, std::int64_t{4}, std::int64_t{1} << 32}) {
    const gr::Tensor positions = tensor({1, 1, 2}, {0, static_cast<double>(bad)}, {}, i64);
    EXPECT_TRUE(fails(
        [&] {
          gr::ops::max_pool_backward_saved(positions, tensor({1, 1, 2}, {1, 1}), dx, {.kernel = 2});
        },
        {"max_pool_backward_saved", "positions holds", "0 to 3"}));
  }
  EXPECT_TRUE(near(dx.values(), Values(4, 7)));
}

TEST(Pool, FindsABadPositionWhereverItIs) {
  constexpr std::int64_t kCount = 75;
  const gr::Tensor dy = filled(gr::Spec({1, 1, kCount}), 1);
  for (std::int64_t at = 0; at < kCount; ++at) {
    Values positions = ramp(kCount);
    positions[at] = kCount;
    const gr::Tensor saved = tensor(dy.shape(), positions, {}, gr::DType::i32);
    EXPECT_TRUE(
        fails([&] { gr::ops::max_pool_backward_saved(saved, dy, dy.shape(), {.kernel = 1}); },
              {"positions holds 75"}));
  }
}

TEST(Pool, CannotDifferentiateItsBackwardPasses) {
  const gr::Var x = plane({4}, ramp(4));
  const gr::Var dy = plane({2}, ramp(2));
  for (const gr::Var& dx :
       {gr::max_pool_backward(x, dy, {.kernel = 2}), gr::avg_pool_backward(x, dy, {.kernel = 2})}) {
    EXPECT_TRUE(fails<gr::Unsupported>([&] { gr::grad(gr::sum(dx), dy); }, {"pool_backward"}));
  }
}

TEST(Pool, FollowsAResizedInput) {
  const gr::Var x = gr::input({1, 1, 4});
  const gr::Var y = gr::global_avg_pool(gr::max_pool(x, {.kernel = 2}));
  const gr::Var dx = gr::grad(y, x);
  x.resize({1, 1, 8});
  std::ranges::copy(ramp(8), x.write<double>().begin());
  EXPECT_TRUE(near(values(y), {4}));
  EXPECT_TRUE(near(values(dx), twice({0, .25, 0, .25})));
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
