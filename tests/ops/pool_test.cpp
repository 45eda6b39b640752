// What pooling means, on planes that are small enough to work out by hand, and what it refuses.
#include "support/testing.h"

namespace test {
namespace {

using enum gr::DType;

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
  const gr::Var adaptive = gr::max_pool(x, {.output_size = 1, .ties = gr::Ties::all});
  EXPECT_TRUE(near(slope_of_sum(adaptive, x), {0, 1, 1, 1}));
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
  EXPECT_TRUE(rejects("avg_pool x=1x1x4 kernel=7", {"does not fit"}));
  EXPECT_TRUE(rejects("max_pool x=1x1x4x4 kernel=2,5 stride=1", {"does not fit"}));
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

TEST(Pool, FollowsAResizedInput) {
  const gr::Var x = gr::input({1, 1, 4});
  const gr::Var y = gr::global_avg_pool(gr::max_pool(x, {.kernel = 2}));
  const gr::Var dx = gr::grad(y, x);
  x.resize({1, 1, 8});
  std::ranges::copy(ramp(8), x.write<double>().begin());
  EXPECT_TRUE(near(values(y), {4}));
  EXPECT_TRUE(near(values(dx), {0, .25, 0, .25, 0, .25, 0, .25}));
}

}  // namespace
}  // namespace test
