// Depthwise convolution and small groups, which have kernels of their own.
#include <cmath>

#include "support/property.h"

namespace test {
namespace {

/// The three passes of one layer, on channels-last data.
std::array<gr::Problem, 3> passes_of(const gr::Shape& x_shape, const gr::Shape& w_shape,
                                     const gr::ConvOptions& options,
                                     gr::DType dtype = gr::DType::f32) {
  const gr::Layout layout = gr::Layout::channels_last(x_shape.size());
  const gr::Spec x(x_shape, dtype, layout);
  const gr::Spec w(w_shape, dtype);
  const gr::Spec y(gr::Plan({"conv", {x, w}, {}, options}).outputs()[0].shape(), dtype, layout);
  return {{{"conv", {x, w, gr::Spec({y.shape()[1]}, dtype)}, {y}, options},
           {"conv_backward_data", {y, w}, {x}, options},
           {"conv_backward_weights", {x, y}, {w}, options}}};
}

void expect_exact(const gr::Shape& x, const gr::Shape& w, const gr::ConvOptions& options,
                  gr::DType dtype = gr::DType::f32) {
  for (const gr::Problem& pass : passes_of(x, w, options, dtype)) {
    EXPECT_TRUE(agrees(gr::check::Case(pass).to_string() + " ~integers exact=true"));
  }
}

TEST(GroupedConv, IsChosenForNarrowGroups) {
  for (const std::int64_t channels : {1, 2, 4, 8}) {
    for (const gr::Problem& pass :
         passes_of({2, 32 * channels, 14, 14}, {32, channels, channels, 3, 3}, {})) {
      EXPECT_TRUE(gr::Plan(pass).implementation().starts_with("grouped")) << channels;
    }
  }
}

TEST(GroupedConv, IsExactAtEveryWidthOfTileAndKernel) {
  for (std::int64_t width = 1; width <= 9; ++width) {
    for (const std::int64_t kernel : {1, 2, 3, 5, 7, 11}) {
      expect_exact({1, 19, 2, width}, {19, 1, 1, 2, kernel}, {.padding = gr::Padding::same()});
    }
  }
}

/// Padding at one end, at both and beyond the usual, with full lines and with narrow ones.
TEST(GroupedConv, IsExactForTheUsualKernelRows) {
  for (const auto& [kernel, stride] : {std::pair{3, 1}, {3, 2}, {5, 1}, {5, 2}, {7, 1}}) {
    for (std::int64_t out = 4; out <= 9; ++out) {
      const std::int64_t before = (out + kernel / 2) % (kernel / 2 + 2);
      const std::int64_t after = out % 2 == 0 ? kernel / 2 : kernel / 2 - 1;
      const std::int64_t width = (out - 1) * stride + kernel - before - after;
      for (const std::int64_t channels : {9, 17}) {
        expect_exact({1, channels, 4, width}, {channels, 1, 1, 3, kernel},
                     {.stride = stride, .padding = gr::Padding::sides({1, before}, {3, after})});
      }
    }
  }
}

TEST(GroupedConv, IsExactForEveryKindOfGroup) {
  using Group = std::array<std::int64_t, 2>;
  for (const auto [outs, ins] : {Group{1, 1},
                                 {2, 2},
                                 {4, 4},
                                 {8, 8},
                                 {6, 6},
                                 {2, 1},
                                 {1, 2},
                                 {3, 1},
                                 {3, 2},
                                 {4, 2},
                                 {4, 8},
                                 {16, 1}}) {
    // Fewer channels than a cache line holds, and a ragged last line.
    for (const std::int64_t groups : {2, 19}) {
      for (const gr::DType dtype : {gr::DType::f32, gr::DType::f64}) {
        expect_exact({1, groups * ins, 3, 5}, {groups, outs, ins, 2, 3}, {.padding = 1}, dtype);
      }
    }
  }
}

TEST(GroupedConv, IsExactAcrossSegmentsBlocksAndTasks) {
  expect_exact({1, 17, 5000}, {17, 1, 1, 5}, {.stride = 2, .padding = 2});
  expect_exact({1, 670, 3, 7}, {670, 1, 1, 15, 15}, {.padding = 7});
  expect_exact({1, 330, 14, 14}, {330, 1, 1, 7, 7}, {.padding = 3});
  // Pixels 2 KB apart are taken a row at a time.
  expect_exact({1, 512, 3, 7}, {512, 1, 1, 3, 3}, {.padding = 1});
  expect_exact({1, 256, 5, 9}, {32, 8, 8, 3, 3}, {.stride = 2, .padding = 1});
  expect_exact({1, 300, 3, 131}, {75, 4, 4, 3, 3}, {.stride = 2, .padding = 1});
  expect_exact({2, 18, 5, 6, 7}, {18, 1, 1, 3, 3, 3}, {.stride = {2, 1, 2}, .padding = 1});
}

/// Segments share their tiles, except where a tap enters or leaves the image.
TEST(GroupedConv, IsExactWhereThePaddingChangesAlongALongRow) {
  expect_exact({1, 256, 330}, {256, 1, 1, 3}, {.padding = 1});
  expect_exact({1, 256, 200}, {256, 1, 1, 3}, {.padding = 300, .dilation = 170});
  expect_exact({1, 256, 500}, {256, 1, 1, 2}, {.stride = 3, .padding = 410});
}

/// Heights that fill a stencil's band and that do not, and rows shorter than the kernel.
TEST(GroupedConv, IsExactForEveryStencil) {
  for (const gr::DType dtype : {gr::DType::f32, gr::DType::bf16, gr::DType::f16}) {
    for (const auto& [kernel, stride] : {std::pair{3, 1}, {3, 2}, {5, 1}, {5, 2}, {7, 1}}) {
      const gr::Shape w{19, 1, 1, kernel, kernel};
      expect_exact({2, 19, 7L * stride, 6}, w, {.stride = stride, .padding = kernel / 2}, dtype);
      expect_exact({1, 19, 17, 2}, w,
                   {.stride = stride, .padding = gr::Padding::sides({0, kernel}, {kernel + 1, 0})},
                   dtype);
    }
    expect_exact({1, 19, 16, 9}, {19, 1, 1, 2, 5}, {.stride = {3, 1}, .dilation = {2, 1}}, dtype);
    // Several segments to a row, with pixels 4 KB apart in f32.
    expect_exact({1, 1024, 7, 17}, {1024, 1, 1, 3, 3}, {.padding = 1}, dtype);
    expect_exact({1, 1024, 5, 8}, {1024, 1, 1, 3, 3}, {.stride = 2, .padding = 1}, dtype);
    expect_exact({1, 520, 7, 67}, {520, 1, 1, 3, 3}, {.stride = 2, .padding = 1}, dtype);
  }
}

/// A stencil has slots for outputs beyond the ends of a row, and the padding is no term.
TEST(GroupedConv, KeepsAnInfinityToItsOwnTerms) {
  const auto check = [](const std::string& w, const std::string& stride) {
    const std::string x = "1x1024x5x4:nhwc:bf16";
    const std::string y = stride == "1" ? x : "1x1024x3x2:nhwc:bf16";
    const std::string rest = "~outliers:200,inf groups=1024 local=true stride=" + stride;
    const std::string forward = "conv x=" + x + " w=" + w;
    const std::string data = "conv_backward_data dy=" + y + " dx=" + x + " w=" + w;
    const std::string weights = "conv_backward_weights x=" + x + " dy=" + y + " dw=" + w;
    for (const std::string& pass :
         {forward + " x", forward + " w", data + " dy", weights + " x", weights + " dy"}) {
      gr::check::Case what(pass + rest);
      for (const gr::Candidate& candidate : gr::implementations(what.problem)) {
        what.implementation = candidate.name;
        if (candidate.name.starts_with("grouped")) EXPECT_TRUE(passed(gr::check::compare(what)));
      }
    }
  };
  for (const char* w : {"1024x1x3x3 padding=1", "1024x1x5x5 padding=2"}) {
    for (const char* stride : {"1", "2"}) check(w, stride);
  }
}

TEST(GroupedConv, TakesDenseLayersOfVeryFewChannels) {
  for (const gr::Shape& w : {gr::Shape{6, 1, 5, 5}, {6, 3, 5, 5}, {16, 1, 3, 3}, {11, 2, 4, 5}}) {
    const auto passes = passes_of({3, w[1], 12, 11}, w, {});
    EXPECT_TRUE(gr::Plan(passes[0]).implementation().starts_with("grouped"));
    EXPECT_TRUE(gr::Plan(passes[2]).implementation().starts_with("grouped"));
    for (const gr::DType dtype : {gr::DType::f32, gr::DType::bf16}) {
      expect_exact({3, w[1], 12, 11}, w, {}, dtype);
      expect_exact({1, w[1], 17, 10}, w, {.stride = {2, 1}, .padding = 2}, dtype);
    }
  }
}

/// Bands convert the rows that they meet, which may lie in several images or in none.
TEST(GroupedConv, IsExactOnSixteenBitRows) {
  for (const gr::DType dtype : {gr::DType::bf16, gr::DType::f16}) {
    // One band for many images, and many bands for each.
    expect_exact({9, 20, 3, 5}, {10, 2, 2, 3, 3}, {.padding = 1}, dtype);
    expect_exact({2, 150, 9, 30}, {75, 2, 2, 3, 3}, {.stride = 2, .padding = 1}, dtype);
  }
  const auto expect_in_bf16 = [](const gr::Shape& x, const gr::Shape& w,
                                 const gr::ConvOptions& options) {
    expect_exact(x, w, options, gr::DType::bf16);
  };
  // Rows of y that meet only padding, and rows of x that no window meets.
  expect_in_bf16({3, 130, 4, 40}, {65, 2, 2, 3, 3},
                 {.padding = gr::Padding::sides({7, 1}, {5, 1})});
  expect_in_bf16({3, 130, 13, 40}, {65, 2, 2, 2, 2}, {.stride = {4, 1}});
  // The copy spreads pixels that would lie a multiple of 1 KB apart.
  expect_in_bf16({2, 512, 5, 9}, {256, 2, 2, 3, 3}, {.padding = 1});
  expect_in_bf16({2, 256, 5, 9}, {32, 8, 8, 3, 3}, {.stride = 2, .padding = 1});
}

TEST(GroupedConv, IsExactOnSixteenBitTensorsThatItConvertsWhole) {
  const gr::DType bf16 = gr::DType::bf16;
  expect_exact({1, 3, 5, 6}, {3, 1, 1, 3, 3}, {.padding = 1}, bf16);
  expect_exact({1, 19, 5, 6}, {19, 2, 1, 3, 3}, {.padding = 1}, bf16);
  expect_exact({1, 19, 9, 9}, {19, 1, 1, 3, 3}, {.padding = 3, .dilation = 3}, bf16);
  expect_exact({1, 19, 3, 4, 5}, {19, 1, 1, 3, 3, 3}, {.padding = 1}, bf16);
  expect_exact({1, 17, 5000}, {17, 1, 1, 3}, {.padding = 1}, bf16);
}

TEST(GroupedConv, ConvertsEachTensorOnItsOwn) {
  for (const std::string problem : {
           "conv x=2x20x4x9:bf16:nhwc w=20x1x3x3 y=f32:nhwc groups=20 padding=1",
           "conv x=2x20x4x9:nhwc w=20x1x3x3 y=f16:nhwc groups=20 padding=1",
           "conv x=2x20x4x9:f16:nhwc w=20x1x3x3:f64 y=f32:nhwc groups=20 padding=1",
           "conv x=2x20x4x9:bf16 w=20x1x3x3 y=bf16:nhwc groups=20 padding=1",
           "conv_backward_weights x=2x20x4x9:nhwc dy=2x20x2x7:bf16:nhwc dw=20x1x3x3 groups=20",
           "conv_backward_weights x=2x20x9:bf16:nwc dy=2x20x7:bf16:nwc dw=20x1x1x3 dbias=20",
           "conv_transpose x=2x19x5x9:bf16:nhwc w=19x1x4x4 bias=19 y=bf16:nhwc groups=19 stride=2",
       }) {
    EXPECT_TRUE(agrees(problem + " ~integers exact=true"));
  }
}

/// Threads decide how the lines are split, and who packs and unpacks them.
TEST(GroupedConv, IsExactAtAnyNumberOfThreads) {
  const auto in_turn = [](int jobs, const auto& job) {
    for (int i = 0; i < jobs; ++i) job(i);
  };
  // One share of the pixels and several, each with a ragged last line.
  for (const gr::Shape& x : {gr::Shape{1, 202, 12, 12}, {3, 70, 12, 12}}) {
    for (const gr::DType dtype : {gr::DType::f32, gr::DType::bf16}) {
      for (const gr::Problem& pass : passes_of(x, {x[1], 1, 1, 5, 5}, {.padding = 2}, dtype)) {
        const std::string problem = gr::check::Case(pass).to_string() + " ~integers exact=true";
        for (const int threads : {2, 64}) {
          EXPECT_TRUE(
              passed(gr::check::compare(problem, {.threads = threads, .parallel_for = in_turn})));
        }
      }
    }
  }
}

TEST(GroupedConv, ReadsWeightsInAnyLayout) {
  for (const std::string problem : {
           "conv x=1x20x4x9:nhwc w=20x1x3x3:hwio groups=20 padding=1",
           "conv x=1x20x4x9:nhwc w=20x4x3x3:ohwi groups=5 padding=1",
           "conv_backward_data dy=1x20x2x5 w=20x2x3x3:ihwo dx=1x20x4x9 groups=10 stride=2 "
           "padding=1",
           "conv_backward_weights x=1x20x4x9 dy=1x20x2x7 dw=20x4x3x3:ohwi groups=5",
       }) {
    EXPECT_TRUE(agrees(problem + " ~integers exact=true"));
  }
}

TEST(GroupedConv, ServesTransposedConvolution) {
  for (const std::string problem : {
           "conv_transpose x=2x19x5x9:nhwc w=19x1x4x4 bias=19 y=nhwc groups=19 stride=2 padding=1",
           "conv_transpose x=1x6x3x4 w=6x2x2x2 bias=6 groups=3 stride=3 output_padding=2",
           "conv_transpose_backward_weights x=2x20x5 dy=2x20x11 dw=20x4x3 groups=5 stride=2",
           // No tap meets any pixel of dx.
           "conv_backward_data dy=1x19x2 w=19x1x1 dx=1x19x1 groups=19 stride=2 padding=1",
       }) {
    EXPECT_TRUE(agrees(problem + " ~integers exact=true"));
  }
}

TEST(GroupedConv, Properties) {
  for_all(90, [](Draw& draw) {
    const auto axes = static_cast<int>(draw.between(1, 3));
    const std::int64_t groups = draw.between(2, 20);
    const auto ins = draw.one_of<std::int64_t>({1, 1, 2, 4});
    const gr::Dims stride = draw.dims(axes, 1, draw.between(1, 4));
    const gr::Dims dilation = draw.dims(axes, 1, draw.between(1, 4));
    gr::Shape x{draw.between(1, 2), groups * ins};
    gr::Shape w{groups, ins * draw.one_of({1, 1, 1, 2}), ins};
    for (int i = 0; i < axes; ++i) {
      w.push_back(draw.between(1, 9 / axes));
      x.push_back((w[3 + i] - 1) * dilation[i] + draw.between(1, 40 / (axes * axes)));
    }
    const auto padding = gr::Padding::sides(draw.dims(axes, 0, 5 - axes), draw.dims(axes, 0, 3));
    expect_exact(x, w, {stride, padding, dilation},
                 draw.one_of({gr::DType::f32, gr::DType::f32, gr::DType::bf16}));
  });
}

TEST(GroupedConv, LongSumsStayWithinTheBound) {
  EXPECT_TRUE(agrees("conv_backward_weights x=150x2x2007 dy=150x2x2000 dw=2x1x1x8 precision=high"));
  EXPECT_TRUE(agrees("conv_backward_weights x=8x2x8007 dy=8x2x8000 dw=2x1x1x8 precision=high"));
}

TEST(GroupedConv, ScratchIsASmallPartOfTheData) {
  for (const std::int64_t batch : {16, 160}) {
    for (const gr::Problem& pass :
         passes_of({batch, 96, 56, 56}, {96, 1, 1, 7, 7}, {.padding = 3})) {
      const auto bytes = static_cast<std::size_t>(pass.inputs[0].size_bytes());
      EXPECT_LT(gr::Plan(pass, {.threads = 64}).scratch_bytes(), bytes / 10);
    }
  }
}

TEST(GroupedConv, SixteenBitDataIsNotCopiedWhole) {
  for (const gr::Problem& pass :
       passes_of({16, 96, 56, 56}, {96, 1, 1, 3, 3}, {.padding = 1}, gr::DType::bf16)) {
    const auto bytes = static_cast<std::size_t>(pass.inputs[0].size_bytes());
    EXPECT_LT(gr::Plan(pass, {.threads = 2}).scratch_bytes(), bytes / 10);
  }
}

/// A large result is written past the caches if it is aligned, as the checker's buffers are not.
TEST(GroupedConv, LargeAlignedResultsAreWhole) {
  const gr::Tensor x = filled(gr::Spec({1, 32, 256, 256}, gr::DType::f32, "nhwc"), 1);
  const gr::Tensor y = filled(gr::Spec({1, 32, 258, 258}, gr::DType::f32, "nhwc"), kNan);
  gr::ops::conv(x, filled(gr::Spec({32, 1, 1, 3, 3}), 1), {}, y, {.padding = 2});
  const auto taps = [](std::int64_t at) { return std::min<std::int64_t>({at + 1, 258 - at, 3}); };
  Values expected;
  for (std::int64_t i = 0; i < y.count(); ++i)
    expected.push_back(taps(i % 258) * taps(i / 258 % 258));
  EXPECT_TRUE(y.values() == expected);
}

/// Ones, but `special` in the elements `[first, first + count)`.
gr::Tensor ones_with(const gr::Shape& shape, std::int64_t first, std::int64_t count,
                     double special) {
  Values values(shape.product(), 1);
  std::fill_n(values.begin() + first, count, special);
  return tensor(shape, values);
}

TEST(GroupedConv, NanAndInfinityStayInTheirGroup) {
  constexpr std::int64_t kGroups = 19;
  const gr::ConvOptions options{.padding = 1};
  for (const double special : {kNan, kInfinity}) {
    for (const std::int64_t channels : {1, 2, 4, 8}) {
      // One image, so each tensor has its groups outermost.
      const gr::Shape data{1, kGroups * channels, 4, 7};
      const gr::Shape weights{kGroups, channels, channels, 3, 3};
      const auto spoilt = [&](const gr::Shape& shape) {
        return ones_with(shape, 5 * shape.product() / kGroups, shape.product() / kGroups, special);
      };
      const gr::Tensor ones = filled(gr::Spec(data), 1);
      for (const gr::Tensor& result :
           {gr::ops::conv(spoilt(data), filled(gr::Spec(weights), 1), {}, {}, options),
            gr::ops::conv_backward_data(ones, spoilt(weights), data, options),
            gr::ops::conv_backward_weights(ones, spoilt(data), weights, {}, options).dw}) {
        Values marked = result.values();
        for (double& value : marked) value = std::isfinite(value) ? 1 : value;
        EXPECT_TRUE(near(marked, spoilt(result.shape()).values()));
      }
    }
  }
}

}  // namespace
}  // namespace test
