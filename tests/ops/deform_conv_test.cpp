#include <cmath>

#include "support/property.h"

namespace test {
namespace {

using gr::make;

gr::ops::DeformConvGradients all_gradients(const gr::Tensor& x, const gr::Tensor& offsets,
                                           const gr::Tensor& mask, const gr::Tensor& w,
                                           const gr::Tensor& dy,
                                           const gr::DeformConvOptions& options = {}) {
  return gr::ops::deform_conv2d_backward(x, offsets, mask, w, dy, make(), make(),
                                         mask ? make() : gr::Output(), make(), make(), options);
}

gr::Tensor one(double value) { return tensor({1, 1, 1, 1}, {value}); }

TEST(DeformConv, WithoutOffsetsIsAConvolution) {
  const gr::Tensor y =
      gr::ops::deform_conv2d(tensor({1, 1, 3, 3}, ramp(9, 1)), filled(gr::Spec({1, 8, 2, 2}), 0),
                             {}, tensor({1, 1, 2, 2}, {1, 2, 3, 4}), tensor({1}, {100}), {});
  EXPECT_TRUE(near(y.values(), {137, 147, 167, 177}));
}

TEST(DeformConv, OneSampleHasTheBilinearValueAndItsGradients) {
  // A quarter down and half across 1, 2; 4, 8 lies 0.75·1.5 + 0.25·6 = 2.625.
  const gr::Tensor x = tensor({1, 1, 2, 2}, {1, 2, 4, 8});
  const gr::Tensor offsets = tensor({1, 2, 1, 1}, {0.25, 0.5});
  const gr::Tensor y = gr::ops::deform_conv2d(x, offsets, one(0.5), one(3), {}, {}, {.stride = 2});
  EXPECT_TRUE(near(y.values(), {1.5 * 2.625}));

  const auto gradients = all_gradients(x, offsets, one(0.5), one(3), one(2), {.stride = 2});
  EXPECT_TRUE(near(gradients.dx.values(), {1.125, 1.125, 0.375, 0.375}));
  EXPECT_TRUE(near(gradients.doffsets.values(), {3 * 4.5, 3 * 1.75}));
  EXPECT_TRUE(near(gradients.dmask.values(), {6 * 2.625}));
  EXPECT_TRUE(near(gradients.dw.values(), {2.625}));
  EXPECT_TRUE(near(gradients.dbias.values(), {2}));
}

TEST(DeformConv, OffsetGroupsMoveTheirOwnChannels) {
  const gr::Tensor y =
      gr::ops::deform_conv2d(tensor({1, 2, 2, 2}, ramp(8, 1)), tensor({1, 4, 1, 1}, {0, 1, 1, 0}),
                             {}, tensor({2, 1, 1, 1}, {1, 10}), {}, {}, {.stride = 2});
  EXPECT_TRUE(near(y.values(), {2, 70}));
}

TEST(DeformConv, ASampleOnePixelOutsideHasASlopeButNoValue) {
  const auto gradients = all_gradients(one(1), tensor({1, 2, 1, 1}, {-1, 0}), {}, one(1), one(1));
  EXPECT_TRUE(near(gradients.doffsets.values(), {1, 0}));
  EXPECT_TRUE(near(gradients.dx.values(), {0}));
  EXPECT_TRUE(near(gradients.dw.values(), {0}));
}

TEST(DeformConv, InfiniteAndHugeOffsetsLieOutsideAndReadNothing) {
  for (const double far : {kInfinity, -kInfinity, 1e30, -1e30, 3e9, 1.0}) {
    for (const Values& pair : {Values{far, 0}, Values{0, far}, Values{far, far}}) {
      const gr::Tensor offsets = tensor({1, 2, 1, 1}, pair);
      const gr::Tensor x = one(kNan);
      EXPECT_TRUE(near(gr::ops::deform_conv2d(x, offsets, one(1), one(1), {}, {}).values(), {0}));
      const auto gradients = all_gradients(x, offsets, one(1), one(1), one(1));
      EXPECT_TRUE(near(gradients.doffsets.values(), {0, 0}));
      for (const gr::Tensor& gradient : {gradients.dx, gradients.dmask, gradients.dw}) {
        EXPECT_TRUE(near(gradient.values(), {0}));
      }
    }
  }
}

TEST(DeformConv, ANanOffsetSpoilsOnlyWhatItTouches) {
  const gr::Tensor x = tensor({1, 1, 1, 3}, {1, 2, 4});
  const gr::Tensor ones = filled(x, 1);
  const gr::Tensor offsets = tensor({1, 2, 1, 3}, {kNan, 0, kInfinity, 0, 0, kNan});
  EXPECT_TRUE(
      near(gr::ops::deform_conv2d(x, offsets, {}, one(1), {}, {}).values(), {kNan, 2, kNan}));
  const auto gradients = all_gradients(x, offsets, ones, one(1), ones);
  EXPECT_TRUE(near(gradients.doffsets.values(), {kNan, -2, kNan, kNan, 2, kNan}));
  EXPECT_TRUE(near(gradients.dmask.values(), {kNan, 2, kNan}));
  EXPECT_TRUE(near(gradients.dw.values(), {kNan}));
}

TEST(DeformConv, AgreesWithTheReferenceOnWildOffsets) {
  const auto wild = [](std::span<double> values, const gr::Shape& shape, std::uint64_t seed) {
    gr::check::normal(0, 2).fill(values, shape, seed);
    const Values odd{kNan, kInfinity, -kInfinity, 1e30, -1e30, 1e19};
    for (std::size_t i = 0; i < 2 * odd.size(); ++i) values[i * 37] = odd[i % odd.size()];
  };
  const std::string inputs = " x=2x10x5x5 offsets=2x16x4x4 mask=2x8x4x4 w=4x5x2x2 ";
  for (gr::check::Case what :
       {"deform_conv2d" + inputs, "deform_conv2d_backward" + inputs +
                                      "dy=2x4x4x4 dx=auto doffsets=auto dmask=auto dw=auto"}) {
    what.generators["offsets"] = {"wild", wild};
    EXPECT_TRUE(agrees(what));
  }
}

TEST(DeformConv, EmptyProblemsGiveZeroGradients) {
  const gr::Tensor w = random(gr::Spec({2, 3, 1, 1}));
  const auto empty = [](std::int64_t channels) { return random(gr::Spec({0, channels, 4, 4})); };
  const auto gradients = all_gradients(empty(3), empty(2), empty(1), w, empty(2));
  EXPECT_TRUE(near(gradients.dw.values(), Values(6, 0)));
  EXPECT_TRUE(near(gradients.dbias.values(), {0, 0}));

  // An image of no rows, and one whose window does not fit.
  EXPECT_TRUE(agrees("deform_conv2d x=2x3x0x2 offsets=2x2x2x4 w=2x3x1x1 bias=2 padding=1"));
  EXPECT_TRUE(
      agrees("deform_conv2d_backward x=2x3x0x2 offsets=2x2x2x4 w=2x3x1x1 dy=2x2x2x4 padding=1 "
             "dx=auto doffsets=auto dw=auto dbias=auto"));
  EXPECT_TRUE(agrees(
      "deform_conv2d_backward x=1x3x1x2 offsets=1x4x0x2 w=2x3x2x1 dy=1x2x0x2 dx=auto dw+=auto"));
}

TEST(DeformConv, MakesF32WeightGradientsFrom16BitData) {
  const gr::check::Case what(
      "deform_conv2d_backward x=1x2x3x3:bf16 offsets=1x2x3x3 w=2x2x1x1:bf16 dy=1x2x3x3:bf16 "
      "dx=auto dw=auto dbias=auto");
  const gr::Plan plan(what.problem, {.precision = gr::Precision::bf16});
  EXPECT_EQ(plan.outputs()[0].dtype(), gr::DType::bf16);
  EXPECT_EQ(plan.outputs()[3].dtype(), gr::DType::f32);
  EXPECT_EQ(plan.outputs()[4].dtype(), gr::DType::f32);
}

TEST(DeformConv, RejectsShapesThatDoNotAgree) {
  const auto rejected = [](const std::string& rest, std::initializer_list<std::string_view> parts) {
    return rejects("deform_conv2d x=2x6x5x5 " + rest, parts);
  };
  EXPECT_TRUE(rejected("offsets=2x16x3x3 w=4x6x3x3", {"offsets", "[2, 16, 3, 3]", "18"}));
  EXPECT_TRUE(rejected("offsets=2x0x3x3 w=4x6x3x3", {"offsets", "18"}));
  EXPECT_TRUE(rejected("offsets=2x72x3x3 w=4x6x3x3", {"4 offset groups", "6 channels"}));
  EXPECT_TRUE(rejected("offsets=1x18x3x3 w=4x6x3x3", {"offsets", "[2, 18, 3, 3]"}));
  EXPECT_TRUE(rejected("offsets=2x18x5x5 w=4x6x3x3", {"offsets", "[2, 18, 3, 3]"}));
  EXPECT_TRUE(rejected("offsets=2x18x9 w=4x6x3x3", {"offsets", "4 axes"}));
  const std::string offsets = "offsets=2x18x3x3 ";
  EXPECT_TRUE(rejected(offsets + "w=4x4x3x3", {"w has shape", "6 of x"}));
  EXPECT_TRUE(rejected(offsets + "w=4x2x3x3", {"w has shape", "3 groups"}));
  EXPECT_TRUE(rejected(offsets + "w=4x0x3x3", {"w has shape", "extent of 0"}));
  EXPECT_TRUE(rejected(offsets + "w=4x6x3x3 mask=2x18x3x3", {"mask", "[2, 9, 3, 3]"}));
  EXPECT_TRUE(rejected(offsets + "w=4x6x3x3 bias=6", {"bias", "[4]"}));
  EXPECT_TRUE(rejected(offsets + "w=4x6x3x3 stride=0", {"stride"}));
  EXPECT_TRUE(rejected(offsets + "w=4x6x3x3 dilation=4", {"does not fit"}));
  EXPECT_TRUE(rejects("deform_conv2d x=2x0x5x5 offsets=2x18x3x3 w=4x6x3x3", {"x", "channel"}));
  const std::string backward = "deform_conv2d_backward x=2x6x5x5 offsets=2x18x3x3 w=4x6x3x3 ";
  EXPECT_TRUE(rejects(backward + "dy=2x4x5x5 dx=auto", {"dy", "[2, 4, 3, 3]"}));
  EXPECT_TRUE(rejects(backward + "dy=2x4x3x3 dmask=auto", {"dmask"}));
}

TEST(DeformConv, AgreesWithTheReferenceOnDrawnProblems) {
  for_all(40, [](Draw& draw) {
    const std::int64_t groups = draw.one_of({1, 1, 2, 3, 10});
    const std::int64_t group_channels = groups > 3 ? 1 : draw.between(1, 12);
    const std::int64_t channels = groups * group_channels;
    const std::int64_t filters = groups * (groups > 3 ? draw.between(1, 2) : draw.channels());
    std::int64_t offset_groups = draw.between(1, 4);
    while (channels % offset_groups != 0) --offset_groups;
    const gr::Dims kernel = draw.dims(2, 1, 3);
    const gr::DeformConvOptions options{
        .stride = draw.dims(2, 1, 2),
        .padding = gr::Padding::sides(draw.dims(2, 0, 2), draw.dims(2, 0, 2)),
        .dilation = draw.dims(2, 1, 2)};
    const gr::Shape x{draw.between(1, 3), channels, draw.between(5, 7), draw.between(5, 7)};
    const auto out = [&](int axis) {
      const std::int64_t padded =
          x[2 + axis] + options.padding.begin[axis] + options.padding.end[axis];
      return (padded - (kernel[axis] - 1) * options.dilation[axis] - 1) / options.stride[axis] + 1;
    };
    const gr::DType dtype = draw.dtype();
    const auto maps = [&](std::int64_t count, gr::DType type) {
      return draw.spec({x[0], count, out(0), out(1)}, type);
    };
    const std::int64_t samples = offset_groups * kernel.product();
    const bool masked = !draw.one_in(3);
    std::vector<gr::Spec> inputs{draw.spec(x, dtype),
                                 maps(2 * samples, draw.one_in(3) ? gr::DType::f32 : dtype),
                                 masked ? maps(samples, dtype) : gr::Spec(),
                                 draw.spec({filters, group_channels, kernel[0], kernel[1]}, dtype),
                                 draw.one_in(2) ? draw.spec({filters}, dtype) : gr::Spec()};
    EXPECT_TRUE(agrees(draw.with_outputs({"deform_conv2d", inputs, {}, options}, dtype)));

    inputs.back() = maps(filters, dtype);
    std::vector<gr::Output> wanted(5);
    for (gr::Output& output : wanted) output.wanted = !draw.one_in(3);
    if (!masked) wanted[2] = {};
    EXPECT_TRUE(
        agrees(draw.with_outputs({"deform_conv2d_backward", inputs, wanted, options}, dtype)));
  });
}

TEST(DeformConv, AgreesAcrossBlocksRoundsAndBands) {
  const std::string all = " dx=auto doffsets=auto dw=auto";
  for (const std::string& problem : {
           std::string("deform_conv2d x=2x40x12x13 offsets=2x18x10x11 w=20x40x3x3"),
           "deform_conv2d_backward x=3x18x19x20 offsets=3x36x17x18 w=5x18x3x3 dy=3x5x17x18" + all,
           "deform_conv2d_backward x=20x4x3x3 offsets=20x18x1x1 w=3x4x3x3 dy=20x3x1x1" + all,
           // The weights' gradient has partial sums.
           "deform_conv2d_backward x=3x2x40x41 offsets=3x4x39x41 w=3x2x2x1 dy=3x3x39x41" + all,
           "deform_conv2d_backward x=2x270x4x5 offsets=2x8x3x5 w=6x90x2x1 dy=2x6x3x5" + all,
           "deform_conv2d_backward x=3x150x4x5 offsets=3x4x3x5 w=150x1x2x1 dy=3x150x3x5" + all,
       }) {
    EXPECT_TRUE(agrees(problem));
  }
}

TEST(DeformConv, IsExactOnSmallIntegers) {
  gr::check::Case what =
      "deform_conv2d_backward x=2x9x5x5 offsets=2x18x5x5 mask=2x9x5x5 w=4x9x3x3 dy=2x4x5x5 "
      "padding=1 dx=auto doffsets=auto dmask=auto dw=auto dbias=auto ~integers";
  what.exact = true;
  EXPECT_TRUE(agrees(what));
}

TEST(PairsDeformConv, AgreesAcrossBlocksAndGroups) {
  const std::string data = " x=2x12x9x9:bf16 offsets=2x36x9x9 mask=2x18x9x9 padding=1 impl=pairs";
  for (const std::string problem :
       {"deform_conv2d w=140x6x3x3 bias=140 precision=bf16",
        "deform_conv2d w=9x4x3x3:bf16 y+=2x9x9x9:bf16",
        "deform_conv2d_backward w=12x6x3x3:bf16 dy=2x12x9x9:bf16 dx=2x12x9x9:f32 dw=auto"}) {
    EXPECT_TRUE(passed(gr::check::compare(problem + data, {.threads = 7})));
  }
}

TEST(DeformConv, KeepsNoWholeColumnMatrix) {
  const std::string inputs = " x=4x64x200x200:nhwc offsets=4x18x200x200 w=64x64x3x3 padding=1 ";
  const std::size_t one_image_of_columns = std::size_t{200} * 200 * 64 * 9 * sizeof(float);
  for (const gr::check::Case what :
       {"deform_conv2d" + inputs, "deform_conv2d_backward" + inputs +
                                      "dy=4x64x200x200:nhwc dx=nChw16c doffsets=auto dw=auto"}) {
    EXPECT_LT(gr::Plan(what.problem, {.threads = 2}).scratch_bytes(), one_image_of_columns / 10);
  }
}

TEST(DeformConv, ExpressionIsLinearInItsInputAndFollowsAResize) {
  const gr::Var w = gr::constant(random(gr::Spec({4, 3, 2, 2}, gr::DType::f64)));
  const gr::Var shifts = gr::constant(random(gr::Spec({2, 8, 3, 4}, gr::DType::f64), 1));
  EXPECT_TRUE(is_adjoint([&](const gr::Var& x) { return gr::deform_conv2d(x, shifts, {}, w); },
                         gr::Spec({2, 6, 4, 5}, gr::DType::f64)));

  const gr::Var x = gr::input({1, 1, 1, 1});
  const gr::Var offsets = gr::input({1, 2, 1, 1});
  const gr::Var slope =
      gr::grad(gr::sum(gr::deform_conv2d(x, offsets, {}, gr::constant(one(2)))), x);
  x.resize({1, 1, 1, 2});
  offsets.resize({1, 2, 1, 2});
  std::ranges::fill(x.write<float>(), 1);
  offsets.write<float>()[2] = 0.25;
  EXPECT_TRUE(near(values(slope), {1.5, 2.5}));
}

}  // namespace
}  // namespace test
