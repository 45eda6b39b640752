#include <fstream>

#include "support/files.h"
#include "support/property.h"

namespace test {
namespace {

using gr::DType;
using gr::Spec;
namespace ops = gr::ops;

/// A row of data/conv-shapes.tsv.
struct Awkward {
  gr::Shape x;
  gr::Shape w;
  gr::Shape y;
  gr::ConvOptions options;
};

std::vector<Awkward> awkward_shapes() {
  std::ifstream file(data_file("conv-shapes.tsv"));
  std::string heading;
  std::getline(std::getline(file, heading), heading);
  std::vector<Awkward> rows;
  for (std::array<std::int64_t, 18> row{}; file >> row[0];) {
    for (std::int64_t& value : std::span(row).subspan(1)) file >> value;
    const auto [n, g, c, h, w, o, kh, kw, sh, sw, dh, dw, top, left, bottom, right, oh, ow] = row;
    rows.push_back({{n, c, h, w},
                    {g, o / g, c / g, kh, kw},
                    {n, o, oh, ow},
                    {{sh, sw}, gr::Padding::sides({top, left}, {bottom, right}), {dh, dw}, g}});
  }
  return rows;
}

class AwkwardConv : public testing::TestWithParam<int> {};

/// Each pass draws its own layouts for x, y and the weights.
TEST_P(AwkwardConv, AgreesInAllThreePasses) {
  const std::vector<Awkward> rows = awkward_shapes();
  ASSERT_EQ(rows.size(), 44U);
  const Awkward& row = rows[GetParam()];
  Draw draw(GetParam());
  const auto data = [&](const gr::Shape& shape) {
    return Spec(shape, DType::f32,
                draw.one_of({"nchw", "nhwc", "nChw4c", "nChw8c", "nChw16c", "Cnhw4c"}));
  };
  const auto weights = [&] {
    if (draw.one_in(2)) {
      return Spec(
          row.w, DType::f32,
          draw.one_of({"goihw", "hwigo", "gOIhw8i8o", "gOIhw16o16i", "Goihw8g", "gOhwi8o"}));
    }
    return Spec({row.y[1], row.w[2], row.w[3], row.w[4]}, DType::f32,
                draw.one_of({"oihw", "ohwi", "hwio", "OIhw16i16o", "OIhw8o8i", "IOhw16o16i"}));
  };
  const Spec bias({row.y[1]});
  for (int round = 0; round < (row.y.product() < 20'000 ? 4 : 1); ++round) {
    EXPECT_TRUE(agrees({{"conv", {data(row.x), weights(), bias}, {data(row.y)}, row.options}}));
    EXPECT_TRUE(
        agrees({{"conv_backward_data", {data(row.y), weights()}, {data(row.x)}, row.options}}));
    EXPECT_TRUE(agrees(
        {{"conv_backward_weights", {data(row.x), data(row.y)}, {weights(), bias}, row.options}}));
  }
}

INSTANTIATE_TEST_SUITE_P(, AwkwardConv, testing::Range(0, 44));

TEST(Conv, IsACorrelation) {
  const gr::Tensor x = tensor({1, 1, 3, 3}, ramp(9, 1));
  const gr::Tensor w = tensor({1, 1, 2, 2}, {1, 0, 0, 10});
  EXPECT_TRUE(near(ops::conv(x, w, tensor({1}, {0.5})).values(), {51.5, 62.5, 84.5, 95.5}));
  EXPECT_TRUE(near(ops::conv(x, w, {}, {}, {.dilation = 2}).values(), {91}));
  EXPECT_TRUE(near(ops::conv(x, w, {}, {}, {.stride = 2, .padding = gr::Padding::same()}).values(),
                   {51, 3, 7, 9}));
  EXPECT_TRUE(
      near(ops::conv(x, w, {}, {}, {.stride = 2, .padding = 1}).values(), {10, 30, 70, 95}));
}

TEST(Conv, TransposedSpreadsEachInput) {
  const gr::Tensor x = tensor({1, 1, 2}, {1, 10});
  const gr::Tensor w = tensor({1, 1, 3}, {1, 2, 3});
  const auto run = [&](const gr::ConvTransposeOptions& options) {
    return ops::conv_transpose(x, w, {}, {}, options).values();
  };
  EXPECT_TRUE(near(run({.stride = 2}), {1, 2, 13, 20, 30}));
  EXPECT_TRUE(near(run({.stride = 2, .padding = 1, .output_padding = 1}), {2, 13, 20, 30}));
  EXPECT_TRUE(near(run({.stride = 2, .padding = gr::Padding::same()}), {1, 2, 13, 20}));
  EXPECT_TRUE(
      near(run({.stride = 4, .padding = gr::Padding::same()}), {1, 2, 3, 0, 10, 20, 30, 0}));
  EXPECT_TRUE(near(run({.dilation = 2, .output_padding = 1}), {1, 10, 2, 20, 3, 30, 0}));
}

TEST(Conv, StridedPointwiseWeightGradientCountsEveryPixel) {
  const gr::Tensor x = filled(Spec({32, 4, 32, 32}, DType::f32, "nhwc"), 1);
  const gr::Tensor dy = filled(Spec({32, 8, 16, 16}, DType::f32, "nhwc"), 1);
  const auto [dw, dbias] =
      ops::conv_backward_weights(x, dy, gr::Shape{8, 4, 1, 1}, gr::make(), {.stride = 2});
  EXPECT_TRUE(near(dw.values(), Values(32, 8192)));
  EXPECT_TRUE(near(dbias.values(), Values(8, 8192)));
}

TEST(Conv, DepthwiseWeightGradientLeavesOutThePadding) {
  const gr::Tensor dw = ops::conv_backward_weights(
                            filled(Spec({1, 24, 6, 6}), 1), filled(Spec({1, 24, 3, 3}), 1),
                            gr::Shape{24, 1, 3, 3}, {}, {.stride = 2, .padding = 1, .groups = 24})
                            .dw;
  Values expected;
  while (expected.size() < 216) expected.insert(expected.end(), {4, 6, 6, 6, 9, 9, 6, 9, 9});
  EXPECT_TRUE(near(dw.values(), expected));
}

TEST(Conv, InputsThatNoWindowReadsGetZero) {
  const gr::Tensor dx = filled(Spec({1, 1, 6, 6}), NAN);
  ops::conv_backward_data(filled(Spec({1, 1, 2, 2}), 1), filled(Spec({1, 1, 3, 3}), 1), dx,
                          {.stride = 2});
  EXPECT_TRUE(near(dx.values(), {1, 1, 2, 1, 1, 0, 1, 1, 2, 1, 1, 0, 2, 2, 4, 2, 2, 0,
                                 1, 1, 2, 1, 1, 0, 1, 1, 2, 1, 1, 0, 0, 0, 0, 0, 0, 0}));
}

TEST(Conv, AnEmptyBatchGivesZeroWeightGradients) {
  const gr::Tensor dw = filled(Spec({3, 2, 3, 3}), 7);
  const gr::Tensor dbias = filled(Spec({3}), 7);
  ops::conv_backward_weights(random(Spec({0, 2, 5, 5})), random(Spec({0, 3, 3, 3})), dw, dbias);
  EXPECT_TRUE(near(dw.values(), Values(54, 0)));
  EXPECT_TRUE(near(dbias.values(), Values(3, 0)));
}

TEST(Conv, TakesOddStridesAndEmptyAxes) {
  for (const char* problem : {
           "conv x=1x5x1x7:@999,7,-3,1 w=4x5x1x3:@15,3,77,1 y=1x4x1x5:@0,5,0,1",
           "conv_backward_data dy=2x4x3x3:@0,0,0,0 w=4x5x3x3 dx=2x5x5x5",
           "conv_backward_weights x=2x5x5x5 dy=2x4x3x3:@0,0,0,0 dw=4x5x3x3 dbias=auto",
           "conv_backward_weights x=2x5x5x5 dy=2x4x3x3 dbias=auto",
           "conv x=2x3x0x4 w=5x3x1x3 bias=5 padding=1",
           "conv x=2x3x4x0 w=5x3x3x1 bias=5 padding=1",
           "conv_backward_data dy=2x4x0x3 w=4x5x3x3 dx=2x5x2x5",
           "conv_transpose x=2x4x0x3 w=4x5x3x3 bias=5",
           "conv x=1x3x5x5 w=4x3x3x3 dilation=1000000 padding=1000000",
           "conv_backward_data dy=1x3x1x1 w=3x4x2x2 dx=1x4x9x9 stride=1000000",
       }) {
    EXPECT_TRUE(agrees(problem));
  }
}

TEST(Conv, IsExactOnSmallIntegersAcrossItsBlocks) {
  for (const std::string problem : {
           "conv x=3x70x9x35:nhwc w=67x70x3x3 bias=67 padding=1",
           "conv x=1x3x3 w=530x3x1",
           "conv x=2x300x6x6 w=300x1x3x3 groups=300",
           "conv x=2x280x4x4 w=210x4x2x2 groups=70",
           "conv_backward_data dy=2x67x9x18 w=67x70x3x3 dx=2x70x18x35 stride=2 padding=1",
           "conv_backward_weights x=5x140x5x9 dy=5x134x5x9 dw=134x70x3x3 groups=2 padding=1",
           "conv_backward_weights x=9x300x8x8 dy=9x300x6x6 dw=300x1x3x3 groups=300",
           "conv_backward_weights x=2x280x4x4 dy=2x210x3x3 dw=210x4x2x2 groups=70",
       }) {
    EXPECT_TRUE(agrees(problem + " precision=high ~integers exact=true"));
  }
}

TEST(Conv, LongSumsStayWithinTheBound) {
  EXPECT_TRUE(
      agrees("conv_backward_weights x=8x2x320x320:nhwc dy=8x2x320x320:nhwc dw=2x2x2x2 padding=same "
             "precision=high"));
}

TEST(Conv, SixteenBitDataGivesF32WeightGradients) {
  const gr::Plan plan(
      gr::check::Case("conv_backward_weights x=2x3x5:bf16 dy=2x4x5:bf16 dbias=auto").problem);
  EXPECT_EQ(plan.outputs()[1].dtype(), DType::f32);
  EXPECT_TRUE(agrees("conv_backward_weights x=4x3x50:f16 dy=4x4x48:f16 dw=4x3x3 dbias=4"));
}

TEST(Conv, ScratchHoldsNoColumnMatrix) {
  for (const std::string problem : {
           "conv x=Nx64x56x56:nhwc w=64x64x7x7 padding=3",
           "conv_backward_data dy=Nx64x56x56:nhwc w=64x64x7x7 dx=Nx64x56x56:nhwc padding=3",
           "conv_backward_data dy=Nx768x14x14:nhwc w=768x16x16x16 dx=Nx16x224x224:nhwc stride=16",
           "conv_backward_weights x=Nx64x56x56:nhwc dy=Nx64x56x56:nhwc dw=64x64x7x7 padding=3",
       }) {
    std::string sized = problem;
    for (auto at = sized.find('N'); at != std::string::npos; at = sized.find('N')) {
      sized.replace(at, 1, "16");
    }
    const gr::Problem parsed = gr::check::Case(sized).problem;
    const gr::Plan plan(parsed, {.threads = 4});
    const std::int64_t tensors = parsed.inputs[0].size_bytes() + parsed.inputs[1].size_bytes() +
                                 plan.outputs()[0].size_bytes();
    EXPECT_LT(plan.scratch_bytes(), static_cast<std::size_t>(tensors)) << sized;
  }
}

TEST(Conv, RejectsEachInvalidArgument) {
  const std::string valid = "conv x=2x4x5x5 w=6x4x3x3 ";
  EXPECT_TRUE(rejects("conv x=2x0x5x5 w=6x0x3x3", {"x has shape [2, 0, 5, 5]", "channel"}));
  EXPECT_TRUE(rejects("conv x=2x4x5x5 w=0x4x3x3", {"w has shape [0, 4, 3, 3]", "channel"}));
  EXPECT_TRUE(rejects("conv x=2x-4x5x5 w=6x4x3x3", {"negative"}));
  EXPECT_TRUE(rejects("conv x=2x4x5x5 w=6x4x0x3", {"kernel is [0, 3]", "1 or more"}));
  EXPECT_TRUE(rejects("conv x=2x4 w=6x4", {"x has shape [2, 4]", "spatial"}));
  EXPECT_TRUE(rejects("conv x=2x4x5x5 w=6x4x3", {"w has shape [6, 4, 3]"}));
  EXPECT_TRUE(rejects("conv x=2x4x5x5 w=6x3x3x3", {"x has 4 channels", "takes 3"}));
  EXPECT_TRUE(rejects("conv x=2x4x5x5 w=6x4x9x9", {"does not fit"}));
  EXPECT_TRUE(rejects("conv x=2x4x5x5:i32 w=6x4x3x3", {"x is i32"}));
  EXPECT_TRUE(rejects("conv x=2x4x5x5", {"w is missing"}));
  EXPECT_TRUE(rejects(valid + "stride=0", {"stride is [0]", "1 or more"}));
  EXPECT_TRUE(rejects(valid + "stride=1,1,1", {"stride", "2 spatial axes"}));
  EXPECT_TRUE(rejects(valid + "dilation=1,0", {"dilation is [1, 0]"}));
  EXPECT_TRUE(rejects(valid + "padding=-1/0", {"padding is [-1]", "0 or more"}));
  EXPECT_TRUE(rejects(valid + "padding=0/-2 stride=2", {"end padding", "stride"}));
  EXPECT_TRUE(rejects(valid + "groups=0", {"groups is 0"}));
  EXPECT_TRUE(rejects(valid + "groups=3", {"groups is 3", "4 channels"}));
  EXPECT_TRUE(rejects("conv x=2x4x5x5 w=6x1x3x3 groups=4", {"groups is 4", "6 filters"}));
  EXPECT_TRUE(rejects("conv x=2x4x5x5 w=2x3x2x3x3 groups=4", {"groups is 4", "2 groups"}));
  EXPECT_TRUE(rejects(valid + "bias=5", {"bias has shape [5], expected [6]"}));
  EXPECT_TRUE(rejects(valid + "y=2x6x5x5", {"y has shape [2, 6, 5, 5], expected [2, 6, 3, 3]"}));
  EXPECT_TRUE(rejects("conv_backward_data dy=2x6x3x3 w=6x4x3x3", {"shape of dx"}));
  EXPECT_TRUE(rejects("conv_backward_data dy=2x6x4x4 w=6x4x3x3 dx=2x4x5x5", {"dy has shape"}));
  EXPECT_TRUE(rejects("conv_backward_weights x=2x4x5x5 dy=3x6x3x3 dw=6x4x3x3", {"dy has shape"}));
  EXPECT_TRUE(rejects("conv_backward_weights x=2x4x5x5 dy=2x6x3x3", {"neither dw nor dbias"}));
  EXPECT_TRUE(rejects("conv_transpose x=2x4x5 w=4x6x3 output_padding=1", {"output_padding"}));
  EXPECT_TRUE(rejects("conv_transpose x=2x4x5 w=4x6x3 padding=9", {"padding 9"}));
}

TEST(Conv, LeavesOutputsAloneWhenItFails) {
  const gr::Tensor x = filled(Spec({1, 2, 4, 4}), 1);
  const gr::Tensor y = filled(Spec({1, 2, 4, 4}), 7);
  const gr::Tensor w = filled(Spec({2, 2, 1, 1}), 3);
  EXPECT_TRUE(fails([&] { ops::conv(x, w, {}, y, {.stride = 0}); }, {"conv: stride"}));
  EXPECT_TRUE(fails([&] { ops::conv(y, w, {}, y); }, {"conv: the output y overlaps the input x"}));
  EXPECT_TRUE(near(y.values(), Values(32, 7)));
}

template <class Options>
struct Drawn {
  explicit Drawn(Draw& draw) : dtype(draw.dtype()) {
    const auto axes = static_cast<int>(draw.between(1, 3));
    const std::int64_t kind = draw.between(0, 3);
    options.groups = kind < 2 ? 1 : (kind == 2 ? draw.between(2, 4) : draw.channels());
    const std::int64_t ins = kind == 3 ? 1 : draw.channels();
    const std::int64_t outs = kind == 3 ? draw.one_of({1, 1, 2}) : draw.channels();
    options.stride = draw.dims(axes, 1, draw.between(1, 3));
    options.dilation = draw.dims(axes, 1, draw.between(1, 3));
    const gr::Dims kernel = draw.dims(axes, 1, 5 - axes);
    gr::Dims end = draw.dims(axes, 0, 2);
    const bool transposed = std::is_same_v<Options, gr::ConvTransposeOptions>;
    x = {draw.between(1, 3), options.groups * (transposed ? outs : ins)};
    w = draw.one_in(2) ? gr::Shape{options.groups, outs, ins}
                       : gr::Shape{options.groups * outs, ins};
    for (int i = 0; i < axes; ++i) {
      if (draw.one_in(5)) end[i] = 1 - options.stride[i];
      const std::int64_t reach = transposed ? 4 : (kernel[i] - 1) * options.dilation[i] + 3;
      x.push_back(reach + draw.between(0, axes == 1 ? 250 : 18 - 5 * axes));
      w.push_back(kernel[i]);
    }
    options.padding =
        draw.one_in(4) ? gr::Padding::same() : gr::Padding::sides(draw.dims(axes, 0, 2), end);
    if constexpr (std::is_same_v<Options, gr::ConvTransposeOptions>) {
      if (!options.padding.is_same) options.output_padding = std::ranges::min(options.stride) - 1;
    }
  }

  DType dtype;
  gr::Shape x;
  gr::Shape w;
  Options options;
};

template <class Options>
void check_drawn(Draw& draw, const std::string& op,
                 gr::Var (*expression)(const gr::Var&, const gr::Var&, const gr::Var&,
                                       const Options&)) {
  const Drawn<Options> it(draw);
  const gr::Shape y = gr::Plan({op, {Spec(it.x), Spec(it.w)}, {}, it.options}).outputs()[0].shape();
  const auto in = [&](const gr::Shape& shape) { return draw.spec(shape, it.dtype); };
  const auto check = [&](gr::Problem problem) {
    problem.options = it.options;
    EXPECT_TRUE(agrees(draw.with_outputs(problem, it.dtype)));
  };
  check({op, {in(it.x), in(it.w), draw.one_in(2) ? in({y[1]}) : Spec()}});
  check({op + "_backward_data", {in(y), in(it.w)}, {it.x}});
  check({op + "_backward_weights", {in(it.x), in(y)}, {it.w, gr::make()}});

  const gr::Var x = gr::constant(random(in(it.x)));
  const gr::Var w = gr::constant(random(in(it.w)));
  EXPECT_TRUE(
      is_adjoint([&](const gr::Var& v) { return expression(v, w, {}, it.options); }, in(it.x)));
  EXPECT_TRUE(
      is_adjoint([&](const gr::Var& v) { return expression(x, v, {}, it.options); }, in(it.w)));
}

TEST(Conv, Properties) {
  for_all(30, [](Draw& draw) { check_drawn<gr::ConvOptions>(draw, "conv", gr::conv); });
}

TEST(Conv, TransposedProperties) {
  for_all(15, [](Draw& draw) {
    check_drawn<gr::ConvTransposeOptions>(draw, "conv_transpose", gr::conv_transpose);
  });
}

}  // namespace
}  // namespace test
