#include "support/property.h"

namespace test::sampling {
namespace {

using enum gr::GridMode;
using enum gr::GridPadding;
using gr::make;

/// Samples a row of pixels at these coordinates across it.
Values along(const Values& row, const Values& coordinates, const gr::GridSampleOptions& options) {
  Values points;
  for (const double x : coordinates) points.insert(points.end(), {x, 0});
  return gr::ops::grid_sample(tensor({1, 1, 1, std::ssize(row)}, row),
                              tensor({1, 1, std::ssize(coordinates), 2}, points), {}, options)
      .values();
}

gr::Tensor integers(const gr::Shape& shape, const Values& all) {
  return tensor(shape, all, {}, gr::DType::i64);
}

gr::check::Generator wild(double mean) {
  return {"wild", [=](std::span<double> values, const gr::Shape& shape, std::uint64_t seed) {
            gr::check::normal(mean, 0.7).fill(values, shape, seed);
            const Values odd{kNan, kInfinity, -kInfinity, 1e30, -3e38, 3e9, -1e7, 12345.678};
            for (std::size_t i = 0; i < 2 * odd.size(); ++i) values[i * 5] = odd[i % odd.size()];
          }};
}

TEST(GridSample, HasTheBilinearValueAndItsGradients) {
  // A quarter down and half across 1, 2; 4, 8 lies 0.75·1.5 + 0.25·6.
  const gr::Var x = gr::parameter(tensor({1, 1, 2, 2}, {1, 2, 4, 8}));
  const gr::Var grid = gr::parameter(tensor({1, 1, 1, 2}, {0, -0.5}));
  const gr::Var y = gr::grid_sample(x, grid, {.align_corners = true});
  EXPECT_TRUE(near(values(y), {2.625}));
  EXPECT_TRUE(near(values(gr::grad(gr::sum(y), x)), {0.375, 0.375, 0.125, 0.125}));
  EXPECT_TRUE(near(values(gr::grad(gr::sum(y), grid)), {1.75 / 2, 4.5 / 2}));
}

TEST(GridSample, PadsInThreeWays) {
  const Values row{1, 2, 4, 8};
  const Values at{-1.75, -1, 0, 1, 1.25, 2.25};
  EXPECT_TRUE(near(along(row, at, {}), {0, 0.5, 3, 4, 0, 0}));
  EXPECT_TRUE(near(along(row, at, {bilinear, border}), {1, 1, 3, 8, 8, 8}));
  EXPECT_TRUE(near(along(row, at, {bilinear, reflection}), {2, 1, 3, 8, 8, 2}));
  EXPECT_TRUE(near(along(row, {-2, 2, 3}, {bilinear, reflection, true}), {3, 3, 1}));
}

TEST(GridSample, RoundsATieToTheEvenPixel) {
  EXPECT_TRUE(near(along({1, 2, 4, 8}, {-1, -0.5, 0, 0.5, 1}, {nearest}), {1, 1, 4, 4, 0}));
}

TEST(GridSample, HasKeysCubic) {
  EXPECT_TRUE(
      near(along({0, 32, 0, 0}, {-1, -0.5, -0.25, 0, 0.5}, {bicubic}), {-3, 19, 32, 19, -3}));
}

TEST(GridSample, TakesFarPointsAsOutsideAndANanAsNan) {
  const Values far{kInfinity, -kInfinity, 1e30, -3e9, kNan};
  for (const gr::GridMode mode : {bilinear, nearest, bicubic}) {
    EXPECT_TRUE(near(along({kNan, kInfinity}, far, {mode}), {0, 0, 0, 0, kNan}));
    EXPECT_TRUE(near(along({1, 2}, far, {mode, border}), {2, 1, 2, 1, kNan}));
    EXPECT_TRUE(near(along({3, 3}, far, {mode, reflection}), {kNan, kNan, 3, 3, kNan}));
  }
  const auto [dx, dgrid] = gr::ops::grid_sample_backward(
      tensor({1, 1, 1, 2}, {1, 2}), tensor({1, 1, 3, 2}, {kNan, 0, kInfinity, 0, 0, 0}),
      tensor({1, 1, 1, 3}, {1, 1, 1}), make(), make(), {bilinear, border});
  EXPECT_TRUE(near(dx.values(), {0.5, 1.5}));
  EXPECT_TRUE(near(dgrid.values(), {kNan, kNan, 0, 0, 1, 0}));
}

TEST(GridSample, AgreesWithTheReferenceOnWildGrids) {
  for (const std::string mode : {"bilinear", "nearest", "bicubic"}) {
    for (const char* padding : {"zeros", "border", "reflection align_corners=true", "reflection"}) {
      const std::string words = " x=1x2x5x3 grid=1x7x8x2 mode=" + mode + " padding_mode=" + padding;
      for (gr::check::Case what :
           {"grid_sample" + words, "grid_sample_backward dy=1x2x7x8 dx=auto dgrid=auto" + words}) {
        what.generators["grid"] = wild(0);
        EXPECT_TRUE(agrees(what));
      }
    }
  }
}

TEST(GridSample, KeepsItsBoundWhenAllPointsCrowdOntoOnePixel) {
  const auto dx = gr::ops::grid_sample_backward(
                      filled(gr::Spec({1, 1, 2, 2}), 0), filled(gr::Spec({1, 300, 300, 2}), 5),
                      filled(gr::Spec({1, 1, 300, 300}), 0.1), make(), {}, {bilinear, border})
                      .dx;
  EXPECT_TRUE(near(dx.values(), {0, 0, 0, 9000}, 9000 * 5e-6));
}

TEST(GridSample, OrdersLongListsOfPointsAndCutsOneImageAmongThreads) {
  EXPECT_TRUE(agrees("grid_sample x=1x3x3x2 grid=1x70x70x2"));
  EXPECT_TRUE(
      agrees("grid_sample_backward x=1x3x3x2 grid=1x70x70x2 dy=1x3x70x70 dx=auto dgrid=auto"));
}

TEST(GridSample, WalksDownAnImageOfSeveralBlocks) {
  const auto descending = [](std::span<double> values, const gr::Shape& shape, std::uint64_t seed) {
    gr::check::normal(0, 0.6).fill(values, shape, seed);
    for (std::size_t i = 1; i < values.size(); i += 2) values[i] = 2.2 * i / values.size() - 1.1;
  };
  for (const std::string channels : {"1", "3", "5"}) {
    const std::string inputs = " x=1x" + channels + "x90x20 grid=1x81x41x2 ";
    std::string gradients = inputs;
    gradients += "dy=1x" + channels + "x81x41 dx=auto dgrid=auto";
    for (gr::check::Case what : {"grid_sample" + inputs, "grid_sample_backward" + gradients}) {
      what.generators["grid"] = {"descending", descending};
      EXPECT_TRUE(agrees(what));
    }
  }
}

TEST(GridSample, TakesAFewPointsOfALargeImage) {
  EXPECT_TRUE(agrees("grid_sample x=2x5x20x30 grid=2x3x1x2"));
  EXPECT_TRUE(
      agrees("grid_sample_backward x=2x5x20x30 grid=2x3x1x2 dy=2x5x3x1 dx=auto dgrid=auto"));
}

TEST(GridSample, TakesEmptyTensors) {
  EXPECT_TRUE(agrees("grid_sample x=0x2x3x3 grid=0x2x2x2"));
  EXPECT_TRUE(agrees("grid_sample_backward x=1x2x3x3 grid=1x0x2x2 dy=1x2x0x2 dx=auto dgrid=auto"));
  EXPECT_TRUE(agrees("grid_sample_backward x=1x0x3x3 grid=1x2x2x2 dy=1x0x2x2 dx=auto dgrid=auto"));
}

TEST(GridSample, RejectsInvalidArguments) {
  EXPECT_TRUE(rejects("grid_sample x=1x1x2x2x2 grid=1x1x1x1x3", {"x has shape", "4 axes"}));
  EXPECT_TRUE(rejects("grid_sample x=2x1x2x2 grid=1x3x3x2", {"grid has shape", "[2, 3, 3, 2]"}));
  EXPECT_TRUE(rejects("grid_sample x=1x1x2x2 grid=1x3x3x3", {"grid has shape", "[1, 3, 3, 2]"}));
  EXPECT_TRUE(rejects("grid_sample x=1x1x0x2 grid=1x3x3x2", {"no empty spatial axis"}));
  EXPECT_TRUE(rejects("grid_sample_backward x=1x1x2x2 grid=1x3x3x2 dy=1x1x2x2 dx=auto",
                      {"dy has shape", "[1, 1, 3, 3]"}));
  EXPECT_TRUE(fails([] { along({1}, {0}, {static_cast<gr::GridMode>(3)}); }, {"3 is none of"}));
  for (const char* shape : {"1x1x1x5000000", "1x1x50000x50000"}) {
    const gr::check::Case what("grid_sample grid=1x1x1x2 x=" + std::string(shape));
    EXPECT_TRUE(fails<gr::Unsupported>([&] { gr::Plan{what.problem}; }, {"limit"}));
  }
}

TEST(GridSample, AgreesWithTheReference) {
  for_all(60, [](Draw& draw) {
    const gr::DType dtype = draw.dtype();
    const gr::Shape x{draw.between(1, 2),
                      draw.one_in(3) ? draw.one_of({4, 16, 64}) : draw.channels(),
                      draw.between(1, 9), draw.between(1, 9)};
    const gr::Shape y{x[0], x[1], draw.between(1, 5), draw.between(1, 8)};
    const gr::GridSampleOptions options{draw.one_of({bilinear, bilinear, nearest, bicubic}),
                                        draw.one_of({zeros, border, reflection}), draw.one_in(2)};
    std::vector<gr::Spec> inputs{draw.spec(x, dtype), draw.spec({x[0], y[2], y[3], 2}, dtype)};
    EXPECT_TRUE(agrees(draw.with_outputs({"grid_sample", inputs, {}, options}, dtype)));
    inputs.push_back(draw.spec(y, dtype));
    std::vector<gr::Output> outputs{make(), make()};
    if (draw.one_in(2)) outputs[draw.between(0, 1)] = {};
    EXPECT_TRUE(
        agrees(draw.with_outputs({"grid_sample_backward", inputs, outputs, options}, dtype)));
  });
}

TEST(MsDeformAttn, AddsUpTheLevelsForEachHead) {
  // Two heads of one channel, on a level of 1 x 2 pixels and one of 1 x 1.
  const gr::Var value = gr::parameter(tensor({1, 3, 2, 1}, {1, 10, 3, 30, 8, 80}));
  const gr::Var locations =
      gr::parameter(tensor({1, 1, 2, 2, 1, 2}, {0.5, 0.5, 0.5, 0.5, 0.25, 0.5, 0.75, 0.5}));
  const gr::Var weights = gr::parameter(tensor({1, 1, 2, 2, 1}, {1, 2, 3, 4}));
  const gr::Var y = gr::ms_deform_attn(value, gr::constant(integers({2, 2}, {1, 2, 1, 1})),
                                       gr::constant(integers({2}, {0, 2})), locations, weights);
  EXPECT_TRUE(near(values(y), {2 + 2 * 8, 3 * 10 + 4 * 60}));
  EXPECT_TRUE(near(values(gr::grad(gr::sum(y), value)), {0.5, 3, 0.5, 0, 2, 3}));
  EXPECT_TRUE(near(values(gr::grad(gr::sum(y), weights)), {2, 8, 10, 60}));
  EXPECT_TRUE(
      near(values(gr::grad(gr::sum(y), locations)), {4, -2, -16, -16, 120, -30, -320, -240}));
}

/// Runs both passes on 7 pixels in two levels, each through `check`.
void with_levels(const Values& shapes, const Values& starts, const gr::Output& result,
                 const std::function<void(const std::function<void()>&)>& check) {
  const gr::Tensor value = random(gr::Spec({1, 7, 1, 1}));
  const gr::Tensor locations = filled(gr::Spec({1, 7, 1, 2, 1, 2}), 0.9);
  const gr::Tensor weights = filled(gr::Spec({1, 7, 1, 2, 1}), 1);
  const gr::Tensor sides = integers({2, 2}, shapes);
  const gr::Tensor firsts = integers({2}, starts);
  check([&] { gr::ops::ms_deform_attn(value, sides, firsts, locations, weights); });
  check([&] {
    gr::ops::ms_deform_attn_backward(value, sides, firsts, locations, weights,
                                     random(gr::Spec({1, 7, 1})), result, make(), make());
  });
}

TEST(MsDeformAttn, NamesLevelsThatDoNotAddUp) {
  const auto refuses = [](const Values& shapes, const Values& starts, std::string_view message) {
    with_levels(shapes, starts, make(),
                [&](const auto& call) { EXPECT_TRUE(fails(call, {"ms_deform_attn", message})); });
  };
  refuses({2, 2, 1, 2}, {0, 4}, "up to row 1 add up to 6 pixels, but value has 7");
  refuses({4000000, 4000000, 1, 3}, {0, 4}, "up to row 0 add up to 16000000000000 pixels");
  refuses({2, 2, 1, 3}, {0, 3}, "level_start_index[1] is 3, expected 4");
  refuses({2, 2, 1, 3}, {-1, 4}, "level_start_index[0] is -1, expected 0");
  refuses({-2, -2, 1, 3}, {0, 4}, "spatial_shapes[0] is (-2, -2)");
  refuses({2, 2, 0x1p32, 0x1p32}, {0, 4}, "spatial_shapes[1] is (4294967296, 4294967296)");
}

TEST(MsDeformAttn, ChecksTheLevelsBeforeItWrites) {
  const gr::Tensor dvalue = filled(gr::Spec({1, 7, 1, 1}), 5);
  with_levels({2, 2, 2, 2}, {0, 4}, dvalue,
              [](const auto& call) { EXPECT_TRUE(fails(call, {"add up to 8"})); });
  EXPECT_TRUE(near(dvalue.values(), Values(7, 5)));
}

/// Both passes of a problem, whose tensors are row-major.
std::vector<gr::check::Case> attention(int pixels, int heads, int channels, int queries, int levels,
                                       int points) {
  const gr::Spec weights({1, queries, heads, levels, points});
  std::vector<gr::Spec> inputs{gr::Spec({1, pixels, heads, channels}),
                               gr::Spec({levels, 2}, gr::DType::i64),
                               gr::Spec({levels}, gr::DType::i64),
                               gr::Spec({1, queries, heads, levels, points, 2}), weights};
  const gr::Problem forward{"ms_deform_attn", inputs};
  inputs.emplace_back(gr::Shape{1, queries, std::int64_t{heads} * channels});
  return {forward, gr::Problem{"ms_deform_attn_backward", inputs, {make(), make(), make()}}};
}

TEST(MsDeformAttn, AgreesWithTheReferenceOnWildLocations) {
  for (gr::check::Case what : attention(30, 2, 3, 6, 2, 2)) {
    what.generators["sampling_locations"] = wild(0.5);
    EXPECT_TRUE(agrees(what));
  }
}

TEST(MsDeformAttn, TakesEmptyTensorsAndLongRowsOfPoints) {
  for (const auto& passes : {attention(0, 2, 3, 2, 2, 2), attention(9, 2, 0, 2, 2, 2),
                             attention(9, 2, 3, 0, 2, 2), attention(9, 2, 3, 2, 2, 0),
                             attention(9, 1, 2, 3, 3, 101), attention(50, 2, 16, 90, 2, 4)}) {
    for (const gr::check::Case& what : passes) EXPECT_TRUE(agrees(what));
  }
}

TEST(MsDeformAttn, RejectsInvalidArguments) {
  const auto refuses = [](std::size_t input, const gr::Spec& spec, std::string_view message) {
    gr::Problem problem = attention(9, 2, 3, 4, 2, 5).back().problem;
    problem.inputs[input] = spec;
    return fails([&] { gr::Plan{problem}; }, {message});
  };
  EXPECT_TRUE(refuses(0, gr::Spec({1, 9, 6}), "value has shape [1, 9, 6], expected 4 axes"));
  EXPECT_TRUE(refuses(1, gr::Spec({2, 2}), "spatial_shapes is f32, expected an integer type"));
  EXPECT_TRUE(refuses(1, gr::Spec({3, 2}, gr::DType::i64), "expected [2, 2]"));
  EXPECT_TRUE(refuses(2, gr::Spec({1}, gr::DType::i64), "level_start_index has shape [1]"));
  EXPECT_TRUE(refuses(3, gr::Spec({1, 4, 3, 2, 5, 2}), "expected [1, 4, 2, 2, 5, 2]"));
  EXPECT_TRUE(refuses(4, gr::Spec({1, 4, 2, 10}), "expected [1, 4, 2, 2, 5]"));
  EXPECT_TRUE(refuses(5, gr::Spec({1, 4, 2, 3}), "expected [1, 4, 6]"));
}

TEST(MsDeformAttn, AgreesWithTheReference) {
  for_all(30, [](Draw& draw) {
    const gr::DType dtype = draw.dtype();
    const gr::Shape points = draw.dims(5, 1, 3);
    const std::int64_t channels = draw.one_in(2) ? draw.one_of({4, 16, 32}) : draw.channels();
    gr::Shape locations = points;
    locations.push_back(2);
    std::vector<gr::Spec> inputs{
        draw.spec({points[0], draw.between(1, 40), points[2], channels}, dtype),
        draw.spec({points[3], 2}, gr::DType::i64), draw.spec({points[3]}, gr::DType::i32),
        draw.spec(locations, dtype), draw.spec(points, dtype)};
    EXPECT_TRUE(agrees(draw.with_outputs({"ms_deform_attn", inputs}, dtype)));
    inputs.push_back(draw.spec({points[0], points[1], points[2] * channels}, dtype));
    std::vector<gr::Output> outputs{make(), make(), make()};
    if (draw.one_in(2)) outputs[draw.between(0, 2)] = {};
    EXPECT_TRUE(agrees(draw.with_outputs({"ms_deform_attn_backward", inputs, outputs}, dtype)));
  });
}

}  // namespace
}  // namespace test::sampling
