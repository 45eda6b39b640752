// The algorithms for dense convolution, across the borders of their tiles, blocks and shares.
#include "support/property.h"

namespace test {
namespace {

using gr::DType;
using gr::Spec;

/// A convolution, from which its three passes follow.
struct Layer {
  gr::Shape x;
  gr::Shape w;
  gr::ConvOptions options{};

  std::array<gr::Problem, 3> passes(const gr::Layout& weights = {}) const {
    const auto data = [](const gr::Shape& shape) {
      return Spec(shape, DType::f32, gr::Layout::channels_last(shape.size()));
    };
    const Spec kernel(w, DType::f32, weights);
    const gr::Shape y = gr::Plan({"conv", {data(x), kernel}, {}, options}).outputs()[0].shape();
    return {gr::Problem{"conv", {data(x), kernel, Spec({y[1]})}, {data(y)}, options},
            gr::Problem{"conv_backward_data", {data(y), kernel}, {data(x)}, options},
            gr::Problem{"conv_backward_weights", {data(x), data(y)}, {kernel}, options}};
  }
};

/// The named algorithm takes the problem, and agrees with the reference at so many threads that
/// its blocks are cut finely.
Result runs_as(const std::string& algorithm, const gr::Problem& problem,
               gr::Precision precision = gr::Precision::normal) {
  gr::check::Case what(problem);
  what.implementation = algorithm;
  what.precision = precision;
  return passed(gr::check::compare(what, {.threads = 7}));
}

std::string algorithm_of(const gr::Problem& problem,
                         gr::Precision precision = gr::Precision::normal) {
  const std::string name = gr::Plan(problem, {.precision = precision}).implementation();
  return name.substr(0, name.find(':'));
}

TEST(Winograd, AgreesAcrossItsBlocks) {
  for (const Layer& layer : std::initializer_list<Layer>{
           {{2, 70, 9, 10}, {19, 70, 3, 3}, {.padding = 1}},
           {{3, 17, 9, 10}, {150, 17, 3, 3}},
           {{2, 190, 8, 8}, {160, 190, 3, 3}, {.padding = 1}},
           {{3, 16, 55, 54}, {9, 16, 3, 3}, {.padding = 1}},
           {{2, 32, 15, 17}, {32, 16, 3, 3}, {.padding = 3, .dilation = {2, 1}, .groups = 2}},
           {{3, 24, 9, 10}, {24, 24, 5, 5}, {.padding = 2}},
           {{3, 24, 11, 8}, {24, 24, 4, 4}, {.padding = gr::Padding::sides({4, 0}, {1, 4})}},
           {{4, 24, 11, 11}, {24, 24, 2, 2}},
           {{1, 16, 4, 8, 8}, {16, 16, 3, 3, 3}, {.padding = {2, 1, 1}, .dilation = {2, 1, 1}}},
       }) {
    for (const gr::Problem& pass : layer.passes()) EXPECT_TRUE(runs_as("winograd", pass));
  }
}

TEST(Winograd, AgreesAtStride2AcrossItsBlocks) {
  for (const Layer& layer : std::initializer_list<Layer>{
           {{2, 70, 17, 20}, {19, 70, 3, 3}, {.stride = 2, .padding = 1}},
           {{2, 17, 18, 11}, {150, 17, 3, 3}, {.stride = 2}},
           {{2, 190, 9, 8}, {160, 190, 3, 3}, {.stride = 2, .padding = gr::Padding::same()}},
           {{3, 8, 110, 107}, {9, 8, 3, 3}, {.stride = 2, .padding = 1}},
           {{2, 32, 2, 17}, {32, 16, 3, 3}, {.stride = 2, .padding = {3, 4}, .groups = 2}},
           {{1, 16, 4, 9, 10}, {16, 16, 3, 3, 3}, {.stride = {1, 2, 2}, .padding = 1}},
       }) {
    for (const gr::Problem& pass : layer.passes()) EXPECT_TRUE(runs_as("winograd", pass));
  }
  const auto passes =
      Layer{{1, 16, 5, 9, 10}, {16, 16, 3, 3, 3}, {.stride = 2, .padding = 1}}.passes();
  EXPECT_TRUE(runs_as("winograd", passes[0]));
  EXPECT_TRUE(runs_as("winograd", passes[2]));
}

// These are large enough, and have few enough channels, for their next pixels to be prefetched.
TEST(Winograd, AgreesWhereItLooksAhead) {
  for (const std::int64_t stride : {1, 2}) {
    for (const gr::Problem& pass :
         Layer{{2, 16, 130, 123}, {8, 16, 3, 3}, {.stride = stride, .padding = 1}}.passes())
      EXPECT_TRUE(runs_as("winograd", pass));
  }
}

TEST(Winograd, PropertiesAtStride2) {
  for_all(12, [](Draw& draw) {
    const std::int64_t ins = draw.between(1, 40);
    const Layer layer{
        {2, ins, draw.between(4, 20), draw.between(4, 20)},
        {draw.between(1, 40), ins, 3, 3},
        {.stride = 2, .padding = gr::Padding::sides(draw.dims(2, 0, 3), draw.dims(2, -1, 3))}};
    gr::Problem pass = layer.passes()[draw.between(0, 2)];
    const DType dtype = draw.one_of({DType::f32, DType::f32, DType::bf16, DType::f16});
    for (Spec& input : pass.inputs) input = draw.spec(input.shape(), dtype);
    gr::check::Case what = draw.with_outputs(pass, dtype);
    what.implementation = "winograd";
    what.precision = gr::Precision::normal;
    EXPECT_TRUE(passed(gr::check::compare(what)));
  });
}

TEST(Winograd, Properties) {
  for_all(12, [](Draw& draw) {
    const std::int64_t kernel = draw.between(2, 5);
    const std::int64_t groups = draw.one_of({1, 1, 2});
    const std::int64_t ins = draw.between(32, 40);
    const Layer layer{
        {2, groups * ins, draw.between(14, 17), draw.between(14, 17)},
        {groups * draw.between(32, 40), ins, kernel, kernel},
        {.padding = gr::Padding::sides(draw.dims(2, 0, 3), draw.dims(2, 0, 3)), .groups = groups}};
    gr::Problem pass = layer.passes()[draw.between(0, 2)];
    const DType dtype = draw.dtype();
    for (Spec& input : pass.inputs) input = draw.spec(input.shape(), dtype);
    gr::check::Case what = draw.with_outputs(pass, dtype);
    what.implementation = "winograd";
    what.precision = gr::Precision::normal;
    EXPECT_TRUE(passed(gr::check::compare(what)));
  });
}

TEST(Winograd, IsTakenWhereItPaysAndNeverAtHighPrecision) {
  for (const gr::Problem& pass : Layer{{8, 64, 28, 28}, {64, 64, 3, 3}}.passes()) {
    EXPECT_EQ(algorithm_of(pass, gr::Precision::normal), "winograd");
    EXPECT_EQ(algorithm_of(pass, gr::Precision::high), "gemm");
  }
  for (const gr::Problem& pass :
       Layer{{8, 128, 56, 56}, {128, 128, 3, 3}, {.stride = 2, .padding = 1}}.passes()) {
    EXPECT_EQ(algorithm_of(pass, gr::Precision::normal), "winograd");
  }
  for (const gr::Problem& pass :
       Layer{{8, 16, 56, 56}, {16, 16, 3, 3}, {.stride = 2, .padding = 1}}.passes()) {
    EXPECT_EQ(algorithm_of(pass, gr::Precision::normal), "gemm");
  }
  for (const gr::Problem& pass : Layer{{1, 48, 3, 3}, {48, 48, 3, 3}}.passes()) {
    EXPECT_EQ(algorithm_of(pass, gr::Precision::normal), "gemm");
  }
}

TEST(Winograd, LongSumsStayWithinTheBound) {
  EXPECT_TRUE(runs_as("winograd", Layer{{4, 8, 250, 250}, {8, 8, 3, 3}}.passes()[2]));
}

// 49 and 18 pixels leave one or two beyond the last whole vector, and 49 one beyond the last tile.
TEST(Columns, IsExactOnPixelsBeyondTheLastVector) {
  for (const std::string problem : {
           "conv x=1x70x7x7:nhwc w=67x70x3x3 bias=67 padding=1",
           "conv x=2x600x3x3:nhwc w=67x600x1x1",
           "conv x=1x70x7x7:nhwc w=67x70x3x3:ohwi padding=1",
           "conv_backward_data dy=1x70x7x7:nhwc w=70x67x3x3 dx=1x67x7x7:nhwc padding=1",
           // These weights are read in place, and packed row by row.
           "conv_backward_data dy=1x260x7x7:nhwc w=260x272x1x1 dx=1x272x7x7:nhwc",
           "conv_backward_data dy=1x70x7x7:nhwc w=70x1024x1x1 dx=1x1024x7x7:nhwc",
           "conv_transpose x=1x90x3x4:nhwc w=90x91x3x3:ohwi bias=91 stride=2 padding=1",
       }) {
    EXPECT_TRUE(agrees(problem + " ~integers exact=true"));
  }
}

TEST(Columns, AgreesAcrossItsBlocksInBothOrdersOfWeights) {
  for (const Layer& layer : std::initializer_list<Layer>{
           {{1, 261, 3, 3}, {259, 261, 2, 2}, {.padding = gr::Padding::sides({1, 0}, {0, 1})}},
           {{2, 256, 5, 4}, {256, 256, 3, 2}, {.stride = {2, 3}, .padding = 1, .dilation = {1, 2}}},
           {{1, 256, 2, 2, 3}, {256, 256, 2, 1, 2}, {.stride = {3, 1, 1}}},
           {{1, 256, 3, 34}, {256, 256, 2, 2}},
       }) {
    const auto [forward, data, weights] = layer.passes();
    for (const gr::Problem& pass : {forward, data, weights}) {
      EXPECT_TRUE(runs_as("columns", pass, gr::Precision::high));
    }
    const auto last = layer.passes(gr::Layout::channels_last(layer.w.size()));
    for (const gr::Problem& pass : last) {
      EXPECT_TRUE(runs_as("columns", pass, gr::Precision::high));
    }
  }
}

TEST(Columns, IsExactWithEachKindOfResult) {
  for (const std::string problem : {
           "conv x=3x1030x1 w=257x1030x1 bias=257 y+=3x257x1",
           "conv x=1x1024x2x3:f64 w=256x1024x1x1:f64 bias=256:f64 stride=2",
           "conv_transpose x=1x256x2x2 w=256x256x2x2 bias=256 stride=3",
           "conv_backward_weights x=1x200x230 dy=1x170x230 dw+=170x200x1",
           "conv_backward_weights x=2x70x11x11 dy=2x65x11x11 dw=65x70x3x3 padding=1",
           "conv_backward_weights x=1x272x3:f64 dy=1x250x2:f64 dw=250x272x2:f64",
           "conv_backward_weights x=1x528x5 dy=1x500x5 dw=500x528x1",
           "conv_backward_weights x=1x528x5 dy=1x500x5 dw+=500x528x1",
           "conv_backward_weights x=1x523x5 dy=1x510x5 dw=510x523x1",
       }) {
    EXPECT_TRUE(
        passed(gr::check::compare(problem + " impl=columns ~integers exact=true", {.threads = 7})));
  }
}

TEST(Columns, IsTakenOnlyForFewPixelsAndLargeWeights) {
  const gr::Shape w{512, 512, 3, 3};
  for (const gr::Problem& pass : Layer{{1, 512, 7, 7}, w, {.padding = 1}}.passes()) {
    EXPECT_EQ(algorithm_of(pass), "columns");
  }
  for (const gr::Problem& pass : Layer{{32, 512, 14, 14}, w, {.stride = 2}}.passes()) {
    EXPECT_EQ(algorithm_of(pass), "gemm");
  }
  for (const gr::Problem& pass : Layer{{1, 512, 4, 4}, w}.passes("hwio")) {
    EXPECT_EQ(algorithm_of(pass), "gemm");
  }
}

TEST(Scatter, IsExactAcrossItsBoxes) {
  for (const std::string problem : {
           "conv_backward_data dy=1x9x70x67 w=9x3x7x7 dx=1x3x140x133 stride=2 padding=3",
           "conv_backward_data dy=2x5x4x3 w=5x7x2x3 dx=2x7x14x15 stride=4,5",
           "conv_backward_data dy=1x4x13x25x9 w=4x2x3x3x3 dx=1x2x26x25x27 stride=2,1,3 padding=1",
           "conv_backward_data dy=1x3x17000 w=3x1x9 dx=1x1x17000 padding=4",
           "conv x=2x20x131x6 w=3x20x3x5 bias=3 padding=4,0/0,5",
           "conv_transpose x=2x10x9x9 w=10x3x4x4 bias=3 stride=2 padding=1",
       }) {
    EXPECT_TRUE(
        passed(gr::check::compare(problem + " impl=scatter ~integers exact=true", {.threads = 7})));
  }
}

TEST(Scatter, KeepsNanWhereTheTapsReach) {
  const gr::Tensor dx =
      gr::ops::conv_backward_data(tensor({1, 1, 3}, {1, kNan, 2}), tensor({1, 1, 2}, {1, 3}),
                                  gr::Shape{1, 1, 8}, {.stride = 3});
  EXPECT_TRUE(near(dx.values(), {1, 3, 0, kNan, kNan, 0, 2, 6}));
}

TEST(DirectConv, AgreesWhereItReadsTheCallersMemoryInPlace) {
  for (const Layer& layer : std::initializer_list<Layer>{
           {{3, 24, 15, 15}, {40, 24, 1, 1}},
           {{2, 64, 21, 21}, {24, 64, 1, 1}, {.stride = 2}},
           {{2, 300, 5, 5}, {280, 300, 1, 1}},
           {{2, 48, 230}, {64, 24, 1}, {.groups = 2}},
           {{2, 9, 6, 6}, {16, 9, 1, 1}, {.padding = gr::Padding::sides({0, 0}, {0, 1})}},
           {{2, 3, 20, 70}, {16, 3, 3, 3}, {.padding = 1}},
       }) {
    for (const gr::Problem& pass : layer.passes())
      EXPECT_TRUE(runs_as("gemm", pass, gr::Precision::high));
  }
}

TEST(DirectConv, AgreesWherePixelsLieFarApartOrBoxesAreLarge) {
  for (const Layer& layer : std::initializer_list<Layer>{
           {{1, 1030, 230}, {9, 1030, 1}},
           {{1, 100, 140}, {1040, 100, 1}},
           {{2, 2, 115, 117}, {3, 2, 2, 2}},
           {{1, 3, 5, 450}, {16, 3, 3, 3}, {.padding = 1}},
       }) {
    for (const gr::Problem& pass : layer.passes())
      EXPECT_TRUE(runs_as("gemm", pass, gr::Precision::high));
  }
}

TEST(DirectConv, AgreesWhereAPointwiseWeightGradientTransposesItsInputs) {
  for (const Layer& layer : std::initializer_list<Layer>{
           {{3, 21, 17, 19}, {131, 21, 1, 1}},
           {{2, 530, 3, 5}, {128, 530, 1, 1}},
           {{2, 9, 31, 28}, {140, 9, 1, 1}, {.stride = {2, 3}}},
           {{2, 15, 3, 4, 30}, {390, 5, 1, 1, 1}, {.groups = 3}},
       }) {
    EXPECT_TRUE(runs_as("gemm", layer.passes()[2]));
  }
}

TEST(DirectConv, AgreesWhereItStreamsItsOutput) {
  constexpr std::int64_t kChannels = 80;
  constexpr std::int64_t kPixels = 70'001;
  const gr::Tensor x = random(Spec({1, 2, kPixels}, DType::f32, "nwc"), 0);
  const gr::Tensor w = random(Spec({kChannels, 2, 1}), 1);
  const gr::Tensor bias = random(Spec({kChannels}), 2);
  const Spec y({1, kChannels, kPixels}, DType::f32, "nwc");
  const gr::Tensor room = gr::Tensor::empty(Spec({y.count() + 1}));
  // Only an output that begins on a cache line can be streamed.
  const gr::Tensor unaligned = gr::Tensor::wrap(room.mutable_data<float>() + 1, y);
  gr::ops::conv(x, w, bias, unaligned, {}, {.threads = 2});
  const gr::Tensor aligned = gr::ops::conv(x, w, bias, y, {}, {.threads = 2});
  EXPECT_TRUE(std::ranges::equal(std::span(aligned.data<float>(), y.count()),
                                 std::span(unaligned.data<float>(), y.count())));
}

TEST(DirectConv, AgreesWhereEachTaskMovesItsOwnWeights) {
  for (const Layer& layer : std::initializer_list<Layer>{
           {{1, 70, 3, 3}, {270, 70, 3, 3}, {.padding = 1}},
           {{1, 600, 4, 4}, {500, 300, 2, 2}, {.stride = 2, .groups = 2}},
       }) {
    for (const char* weights : {"oihw", "ohwi", "hwio"}) {
      for (const gr::Problem& pass : layer.passes(weights)) {
        EXPECT_TRUE(runs_as("gemm", pass, gr::Precision::high));
      }
    }
  }
}

/// More threads cut the result into finer blocks.
void expect_the_same_bits_at_any_threads(const Layer& layer) {
  for (const gr::Problem& pass : layer.passes()) {
    std::vector<gr::Tensor> inputs;
    inputs.reserve(pass.inputs.size());
    for (const Spec& spec : pass.inputs) inputs.push_back(random(spec, inputs.size()));
    const auto result = [&](int threads, gr::Precision precision) {
      const auto in_turn = [](int count, const std::function<void(int)>& job) {
        for (int i = 0; i < count; ++i) job(i);
      };
      const gr::Plan plan(pass,
                          {.threads = threads, .parallel_for = in_turn, .precision = precision});
      const std::array outputs{filled(plan.outputs()[0], kNan)};
      plan.run(inputs, outputs);
      return outputs[0].values();
    };
    for (const gr::Precision precision : {gr::Precision::normal, gr::Precision::high}) {
      const Values alone = result(1, precision);
      for (const int threads : {3, 64}) {
        EXPECT_TRUE(result(threads, precision) == alone)
            << gr::Plan(pass).to_string() << " on " << threads << " threads";
      }
    }
  }
}

TEST(DenseConv, GivesTheSameBitsHoweverItsBlocksAreCut) {
  for_all(25, [](Draw& draw) {
    const std::int64_t groups = draw.one_of({1, 1, 2, 3});
    const std::int64_t ins = draw.one_of({3, 33, 40, 64, 150});
    const std::int64_t kernel = draw.between(1, 3);
    expect_the_same_bits_at_any_threads(
        {{draw.between(1, 4), groups * ins, draw.between(5, 30), draw.between(5, 30)},
         {groups * draw.one_of({4, 24, 70, 140}), ins, kernel, kernel},
         {.stride = draw.between(1, 2), .padding = kernel / 2, .groups = groups}});
  });
}

TEST(Columns, GivesTheSameBitsHoweverItsBlocksAreCut) {
  expect_the_same_bits_at_any_threads({{1, 270, 5, 6}, {300, 270, 2, 2}});
}

}  // namespace
}  // namespace test
