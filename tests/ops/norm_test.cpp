#include <cmath>
#include <limits>

#include "support/property.h"

namespace test {
namespace {

using gr::make;
using enum gr::DType;

constexpr gr::BatchNormOptions kTraining{.training = true};
constexpr std::array kLayouts{"nchw", "nhwc", "nChw4c"};

/// Batch norm in training, with no parameters and no running statistics.
gr::Tensor standardized(const gr::Tensor& x) {
  return gr::ops::batch_norm(x, {}, {}, {}, {}, {}, {}, {}, {}, {}, kTraining).y;
}

// Channel 0 holds 1, 1, 5, 5: mean 3, variance 4. Channel 1 holds -2, 6, 6, -2: mean 2,
// variance 16.
gr::Tensor two_channels(const gr::Layout& layout) {
  return tensor({2, 2, 1, 2}, {1, 1, -2, 6, 5, 5, 6, -2}, layout);
}

TEST(BatchNorm, NormalizesByTheBatchAndUpdatesRunningStatisticsInPlace) {
  for (const char* layout : kLayouts) {
    const gr::Tensor mean = tensor({2}, {1, 4});
    const gr::Tensor variance = tensor({2}, {2, 4});
    const auto result = gr::ops::batch_norm(
        two_channels(layout), tensor({2}, {2, -1}), tensor({2}, {10, 0}), mean, variance, {},
        make(), make(), mean, variance, {.training = true, .momentum = 0.75, .epsilon = 0});
    EXPECT_TRUE(near(result.y.values(), {8, 8, 1, -1, 12, 12, -1, 1}));
    EXPECT_TRUE(near(result.mean.values(), {3, 2}));
    EXPECT_TRUE(near(result.inverse_deviation.values(), {0.5, 0.25}));
    EXPECT_TRUE(near(mean.values(), {2.5, 2.5}));
    EXPECT_TRUE(near(variance.values(), {4.5, 17}));  // The unbiased ones are 16/3 and 64/3.
  }
}

TEST(BatchNorm, HasKnownGradientsInTraining) {
  for (const char* layout : kLayouts) {
    const auto [dx, dscale, dbias] = gr::ops::batch_norm_backward(
        two_channels(layout), tensor({2, 2, 1, 2}, {4, 0, 0, 8, 0, 0, 0, 0}), tensor({2}, {2, -1}),
        tensor({2}, {3, 2}), tensor({2}, {0.5, 0.25}), make(), make(), make(), kTraining);
    EXPECT_TRUE(near(dx.values(), {2, -2, 0, -1, 0, 0, 1, 0}));
    EXPECT_TRUE(near(dscale.values(), {-4, 8}));
    EXPECT_TRUE(near(dbias.values(), {4, 8}));
  }
}

TEST(BatchNorm, UsesTheRunningStatisticsInEvaluation) {
  const gr::Var x = gr::parameter(tensor({1, 2}, {7, 0}));
  const gr::Var scale = gr::parameter(tensor({2}, {4, 3}));
  const gr::Var bias = gr::parameter(tensor({2}, {1, -1}));
  const gr::Var mean = gr::parameter(tensor({2}, {1, 2}));
  const gr::Var y =
      gr::batch_norm(x, scale, bias, mean, gr::constant(tensor({2}, {3, 0})), {.epsilon = 1});
  const auto slopes = gr::grad(gr::sum(y), {x, scale, bias, mean});
  EXPECT_TRUE(near(values(y), {13, -7}));
  EXPECT_TRUE(near(values(slopes[0]), {2, 3}));
  EXPECT_TRUE(near(values(slopes[1]), {3, -2}));
  EXPECT_TRUE(near(values(slopes[2]), {1, 1}));
  EXPECT_TRUE(near(values(slopes[3]), {0, 0}));
}

TEST(BatchNorm, ReadingAnExpressionLeavesTheRunningStatisticsAlone) {
  const gr::Var x = gr::input({2, 1});
  const gr::Var mean = gr::parameter(tensor({1}, {5}));
  const gr::Var variance = gr::parameter(tensor({1}, {7}));
  const gr::Var y = gr::batch_norm(x, {}, {}, mean, variance, {.training = true, .epsilon = 0});
  x.bind(tensor({2, 1}, {0, 8}));
  EXPECT_TRUE(near(values(y), {-1, 1}));
  x.resize({5, 1});
  std::ranges::copy(Values{0, 0, 5, 0, 0}, x.write<double>().begin());
  EXPECT_TRUE(near(values(y), {-0.5, -0.5, 2, -0.5, -0.5}));
  EXPECT_TRUE(near(values(mean), {5}));
  EXPECT_TRUE(near(values(variance), {7}));
}

TEST(BatchNorm, OfAConstantIsZero) {
  for (const char* layout : kLayouts) {
    for (const double value : {100.0, 0.1, -1e30}) {
      const gr::Tensor y = standardized(filled(gr::Spec({9, 5, 30, 31}, f32, layout), value));
      EXPECT_TRUE(near(y.values(), Values(y.count(), 0))) << layout << " " << value;
    }
  }
}

TEST(BatchNorm, WithOneValueAChannelIsAnErrorThatChangesNothing) {
  const gr::Tensor mean = tensor({2}, {1, 2});
  const gr::Tensor variance = tensor({2}, {3, 4});
  for (const gr::Shape& shape : {gr::Shape{1, 2}, {1, 2, 1, 1}, {0, 2, 4, 4}, {4, 2, 0}}) {
    const auto train = [&] {
      gr::ops::batch_norm(filled(gr::Spec(shape), 0), {}, {}, mean, variance, {}, {}, {}, mean,
                          variance, kTraining);
    };
    EXPECT_TRUE(fails(train, {"batch_norm", "x has shape", "more than one value a channel"}));
  }
  EXPECT_TRUE(near(mean.values(), {1, 2}));
  EXPECT_TRUE(near(variance.values(), {3, 4}));
}

TEST(BatchNorm, KeepsANaNInItsChannel) {
  for (const char* layout : kLayouts) {
    const gr::Tensor y = standardized(tensor({2, 2, 1, 1}, {kNan, -9, 1, 9}, layout));
    EXPECT_TRUE(near(y.values(), {kNan, -1, kNan, 1}, 1e-6));
  }
}

TEST(BatchNorm, InEvaluationHasAGradientThatIgnoresX) {
  const gr::Tensor one = tensor({1}, {1});
  const auto result = gr::ops::batch_norm_backward(
      tensor({2, 1}, {kNan, 0}), tensor({2, 1}, {2, 3}), {}, one, one, make(), {}, {}, {});
  EXPECT_TRUE(near(result.dx.values(), {2, 3}));
  EXPECT_FALSE(result.dscale);
  EXPECT_FALSE(result.dbias);
}

TEST(GroupNorm, SharesStatisticsWithinAnImageAndAGroup) {
  for (const char* layout : kLayouts) {
    const auto result = gr::ops::group_norm(
        tensor({2, 4, 1, 1}, {1, 5, 6, -2, 0, 2, 10, 11}, layout), tensor({4}, {1, 2, 3, 4}),
        tensor({4}, {0, 0, 0, 10}), {}, make(), make(), {.groups = 2, .epsilon = 0});
    EXPECT_TRUE(near(result.y.values(), {-1, 2, 3, 6, -1, 2, -3, 14}));
    EXPECT_EQ(result.mean.shape(), (gr::Shape{2, 2}));
    EXPECT_TRUE(near(result.mean.values(), {3, 2, 1, 10.5}));
    EXPECT_TRUE(near(result.inverse_deviation.values(), {0.5, 0.25, 1, 2}));
  }
}

TEST(LayerNorm, NormalizesTheLastAxes) {
  const gr::Tensor x = two_channels("nhwc");
  const gr::Tensor rows = tensor({2, 2, 2}, {1, 1, 5, 5, -2, 6, 6, -2});
  const auto result =
      gr::ops::layer_norm(rows, tensor({2, 2}, {1, 2, 3, 4}), tensor({2, 2}, {0, 0, 0, 10}), {},
                          make(), make(), {.axis = -2, .epsilon = 0});
  EXPECT_TRUE(near(result.y.values(), {-1, -2, 3, 14, -1, 2, 3, 6}));
  EXPECT_TRUE(near(result.mean.values(), {3, 2}));
  EXPECT_TRUE(near(result.inverse_deviation.values(), {0.5, 0.25}));
  EXPECT_TRUE(near(gr::ops::layer_norm(x, {}, {}).y.values(), {0, 0, -1, 1, 0, 0, 1, -1}, 1e-6));
}

TEST(Norm, ExpressionsAndTheirGradientsFollowAResize) {
  const gr::Var x = gr::input({1, 4, 3});
  const gr::Var scale = gr::parameter(filled(gr::Spec({4}), 1));
  const gr::Var loss =
      gr::sum(gr::relu(gr::group_norm(gr::layer_norm(x, {}, {}), scale, {}, {.groups = 2})));
  const gr::Var slope = gr::grad(loss, scale);
  x.resize({2, 4, 2});
  std::ranges::copy(ramp(16), x.write<double>().begin());
  EXPECT_TRUE(near(values(loss), {8}, 1e-3));
  EXPECT_TRUE(near(values(slope), {2, 2, 2, 2}, 1e-3));
}

TEST(Norm, IsAccurateForUnitNoiseFarFromZero) {
  for (const std::string op :
       {"batch_norm training=true", "group_norm groups=2", "layer_norm axis=1"}) {
    for (const char* x : {" x=8x6x30x30", " x=8x6x30x30:nhwc"}) {
      EXPECT_TRUE(agrees(op + x + " mean=auto inverse_deviation=auto x~normal:1e4,1"));
    }
  }
}

TEST(Norm, IsAccurateWhenTheFirstValueIsAnOutlier) {
  for (const char* problem : {"batch_norm x=4x1x90x90 training=true",
                              "batch_norm x=30000x1 training=true", "layer_norm x=1x30000"}) {
    gr::check::Case what(problem);
    what.precision = gr::Precision::high;
    what.generators["x"] = {"outlier",
                            [](std::span<double> x, const gr::Shape& shape, std::uint64_t seed) {
                              gr::check::normal().fill(x, shape, seed);
                              x.front() = 300;
                            }};
    EXPECT_TRUE(agrees(what));
  }
}

TEST(Norm, KeepsStatisticsAndParameterGradientsInF32) {
  gr::Context context;
  context.precision = gr::Precision::bf16;
  const gr::Tensor x = random(gr::Spec({4, 3}));
  const auto forward = gr::ops::layer_norm(x, {}, {}, {}, make(), make(), {}, context);
  const auto backward =
      gr::ops::layer_norm_backward(x, forward.y, {}, forward.mean, forward.inverse_deviation,
                                   make(), make(), make(), {}, context);
  EXPECT_EQ(forward.y.dtype(), bf16);
  EXPECT_EQ(backward.dx.dtype(), bf16);
  for (const gr::Tensor& kept :
       {forward.mean, forward.inverse_deviation, backward.dscale, backward.dbias}) {
    EXPECT_EQ(kept.dtype(), f32);
  }
}

TEST(Norm, RejectsInvalidArguments) {
  EXPECT_TRUE(rejects("batch_norm x=4 training=true", {"x has shape [4]", "2 to 5"}));
  EXPECT_TRUE(rejects("batch_norm x=4x3:i32 training=true", {"x is i32"}));
  EXPECT_TRUE(rejects("batch_norm x=4x3 scale=4 training=true", {"scale has shape [4]", "[3]"}));
  EXPECT_TRUE(
      rejects("batch_norm x=4x3 running_mean=3 running_variance=1x3", {"running_variance has"}));
  EXPECT_TRUE(rejects("batch_norm x=4x3 running_mean=3", {"running_variance is missing"}));
  EXPECT_TRUE(
      rejects("batch_norm x=4x3 next_mean=auto training=true", {"next_mean", "running_mean"}));
  EXPECT_TRUE(rejects("batch_norm x=4x3 training=true momentum=1.5", {"momentum is 1.5"}));
  EXPECT_TRUE(rejects("batch_norm x=4x3 training=true epsilon=-1", {"epsilon is -1"}));
  EXPECT_TRUE(rejects("group_norm x=4x6 groups=4", {"groups is 4", "6 channels"}));
  EXPECT_TRUE(rejects("group_norm x=4x6 groups=0", {"groups is 0"}));
  EXPECT_TRUE(rejects("group_norm x=4x6 epsilon=nan", {"epsilon is nan"}));
  EXPECT_TRUE(rejects("layer_norm x=scalar", {"x has shape []"}));
  EXPECT_TRUE(rejects("layer_norm x=4x6 axis=2", {"axis"}));
  EXPECT_TRUE(rejects("layer_norm x=4x6 bias=6 axis=0", {"bias has shape [6]", "[4, 6]"}));
  EXPECT_TRUE(rejects("layer_norm_backward x=4x6 dy=4x5 mean=4 inverse_deviation=4", {"dy has"}));
  EXPECT_TRUE(
      rejects("group_norm_backward x=4x6 dy=4x6 mean=4 inverse_deviation=4x1", {"mean has"}));
  const gr::Tensor x = random(gr::Spec({4, 6}));
  EXPECT_TRUE(fails([&] { gr::ops::layer_norm(x, {}, {}, x); }, {"y overlaps the input x"}));
}

/// One of the three kinds, on data of one shape.
struct Norm {
  std::string op;
  std::any options;
  gr::Shape parameters;
  gr::Shape statistics;
};

Norm batch(const gr::Shape& x, const gr::BatchNormOptions& options) {
  return {"batch_norm", options, {x[1]}, {x[1]}};
}

Norm group(const gr::Shape& x, std::int64_t groups) {
  return {"group_norm", gr::GroupNormOptions{.groups = groups}, {x[1]}, {x[0], groups}};
}

Norm layer(const gr::Shape& x, std::int64_t axis) {
  const std::span extents(x.begin(), x.end());
  return {"layer_norm", gr::LayerNormOptions{.axis = axis}, gr::Shape(extents.subspan(axis)),
          gr::Shape(extents.first(axis))};
}

/// Both passes with every input and output, on f32 data in the layout of `x`.
void check_in_full(const Norm& norm, const gr::Spec& x) {
  const gr::Spec parameter(norm.parameters);
  const gr::Spec statistic(norm.statistics);
  gr::Problem forward{norm.op, {x, parameter, parameter}, {make(), make(), make()}, norm.options};
  if (norm.op == "batch_norm") {
    forward.inputs.resize(5, parameter);
    forward.outputs.resize(5, make());
  }
  EXPECT_TRUE(agrees(forward));
  EXPECT_TRUE(agrees(gr::Problem{norm.op + "_backward",
                                 {x, x, parameter, statistic, statistic},
                                 {make(), make(), make()},
                                 norm.options}));
}

TEST(Norm, TakesEmptyTensors) {
  for (const gr::Shape& x : {gr::Shape{0, 4, 3}, {2, 0, 3}, {2, 4, 0}}) {
    for (const char* layout : {"ncw", "nwc"}) {
      for (const Norm& norm : {batch(x, {}), group(x, 2), layer(x, 1), layer(x, 2)}) {
        check_in_full(norm, gr::Spec(x, f32, layout));
      }
    }
  }
}

TEST(Norm, AgreesWhereThereAreManyTiles) {
  // Rows that fold, channels and rows that are cut, short runs, and runs that are cut.
  for (const gr::Spec& x :
       {gr::Spec({2, 3, 6001}, f32, "nwc"), gr::Spec({1, 1030, 130}, f32, "nwc"),
        gr::Spec({129, 10, 105}), gr::Spec({17, 10, 270}), gr::Spec({1, 2, 33001})}) {
    check_in_full(batch(x.shape(), kTraining), x);
    check_in_full(group(x.shape(), x.shape()[1] % 2 == 0 ? 2 : 1), x);
  }
  for (const gr::Shape& x : {gr::Shape{2100, 20}, {17, 2100}}) {
    check_in_full(layer(x, 1), gr::Spec(x));
    check_in_full(group(x, 4), gr::Spec(x));
  }
}

/// The checker compares the bits of one thread, which takes these by slabs, with those of several,
/// for which some have too few.
TEST(Norm, AgreesWhereSlabsGoThroughBothPassesAtOnce) {
  // Tiles of runs and of columns, with a short slab at the end.
  for (const gr::Shape& x : {gr::Shape{5, 13, 2100}, {17, 330, 13}, {2, 4200, 0}}) {
    check_in_full(batch(x, {.training = x.product() > 0}), gr::Spec(x));
    check_in_full(batch(x, {}), gr::Spec(x));
  }
  // A slab is an image, or those of its tiles that end with a group.
  check_in_full(group({5, 6, 50}, 3), gr::Spec({5, 6, 50}, f32, "nwc"));
  check_in_full(group({2, 3078, 3}, 1026), gr::Spec({2, 3078, 3}, f32, "nwc"));
}

/// Both passes, with drawn types and layouts, and with optional tensors left out at random.
void check_drawn(Draw& draw, const gr::Shape& x, const Norm& norm) {
  const gr::DType dtype = draw.dtype();
  const gr::DType wide = dtype == f64 ? f64 : f32;
  const auto parameter = [&] {
    return draw.one_in(3) ? gr::Spec() : draw.spec(norm.parameters, wide);
  };
  const auto maybe = [&](const gr::Shape& shape, gr::DType type) {
    return draw.one_in(3) ? gr::Output() : draw.output(shape, type);
  };
  gr::Problem forward{
      norm.op,
      {draw.spec(x, dtype), parameter(), parameter()},
      {draw.output(x, dtype), maybe(norm.statistics, wide), maybe(norm.statistics, wide)},
      norm.options};
  while (norm.op == "batch_norm" && forward.inputs.size() < 5) {
    forward.inputs.push_back(draw.spec(norm.parameters, wide));
    forward.outputs.push_back(maybe(norm.parameters, wide));
  }
  EXPECT_TRUE(agrees(forward));

  std::vector<gr::Output> gradients{draw.output(x, dtype), draw.output(norm.parameters, wide),
                                    draw.output(norm.parameters, wide)};
  const std::int64_t kept = draw.between(0, 2);
  for (std::int64_t i = 0; i < 3; ++i) {
    if (i != kept && draw.one_in(2)) gradients[i] = {};
  }
  EXPECT_TRUE(
      agrees(gr::Problem{norm.op + "_backward",
                         {draw.spec(x, dtype), draw.spec(x, dtype), parameter(),
                          draw.spec(norm.statistics, wide), draw.spec(norm.statistics, wide)},
                         gradients,
                         norm.options}));
}

gr::Shape draw_shape(Draw& draw, std::int64_t images, std::int64_t channels) {
  gr::Shape shape{images, channels};
  for (const std::int64_t extent : draw.dims(draw.between(0, 3), 1, 6)) shape.push_back(extent);
  return shape;
}

TEST(BatchNorm, AgreesOnDrawnProblems) {
  for_all(50, [](Draw& draw) {
    const gr::Shape x = draw_shape(draw, draw.between(2, 20), draw.channels());
    check_drawn(draw, x,
                batch(x, {.training = !draw.one_in(3),
                          .momentum = draw.one_of({0.0, 0.1, 1.0}),
                          .epsilon = draw.one_of({1e-5, 0.1})}));
  });
}

TEST(GroupNorm, AgreesOnDrawnProblems) {
  for_all(50, [](Draw& draw) {
    const std::int64_t groups = draw.between(1, 6);
    const gr::Shape x = draw_shape(draw, draw.between(1, 4), groups * draw.between(1, 9));
    check_drawn(draw, x, group(x, groups));
  });
}

TEST(LayerNorm, AgreesOnDrawnProblems) {
  for_all(50, [](Draw& draw) {
    const gr::Shape x = draw_shape(draw, draw.between(1, 9), draw.channels());
    check_drawn(draw, x, layer(x, draw.between(0, x.size() - 1)));
  });
}

}  // namespace
}  // namespace test
