// An output's error goes with its own terms, in every algorithm and pass.
#include <cmath>

#include "support/property.h"

namespace test {
namespace {

/// A convolution in the words of a problem string.
struct ConvWords {
  std::string x;
  std::string w;
  std::string y;
  std::string options{};

  /// `data` is the generator of a pass's first input, and `other` that of its second.
  std::string forward(const std::string& data, const std::string& other) const {
    return "conv x=" + x + " w=" + w + " x~" + data + " w~" + other + " " + options;
  }
  std::string backward_data(const std::string& data, const std::string& other) const {
    return "conv_backward_data dy=" + y + " w=" + w + " dx=" + x + " dy~" + data + " w~" + other +
           " " + options;
  }
  std::string backward_weights(const std::string& data, const std::string& other) const {
    return "conv_backward_weights x=" + x + " dy=" + y + " dw=" + w + " x~" + data + " dy~" +
           other + " " + options;
  }
  std::array<std::string, 3> passes(const std::string& data, const std::string& other) const {
    return {forward(data, other), backward_data(data, other), backward_weights(data, other)};
  }
};

/// Each side of Winograd's kernels, with dilation, groups, depth and stride.
const std::vector<ConvWords> kWinogradLayers{
    {"2x24x13x14:nhwc", "20x24x3x3", "2x20x13x14:nhwc", "padding=1"},
    {"4x24x11x11", "24x24x2x2", "4x24x10x10"},
    {"2x20x9x9", "20x20x4x4", "2x20x14x14", "padding=4"},
    {"3x20x9x10:f64", "24x20x5x5:f64", "3x24x9x10:f64", "padding=2"},
    {"2x32x13x9", "32x16x3x3", "2x32x15x13", "padding=3 dilation=2,1 groups=2"},
    {"1x16x4x8x8", "16x16x3x3x3", "1x16x4x8x8", "padding=1"},
    {"2x24x19x22:nhwc", "20x24x3x3", "2x20x10x11:nhwc", "padding=1 stride=2"},
    {"2x34x18x17", "32x17x3x3", "2x32x8x10", "padding=0,2 stride=2 groups=2"},
};

/// Layers for the other algorithms. They have no padding, which is 0 x ∞ to some and not to others.
const std::vector<ConvWords> kOtherLayers{
    {"2x19x9x8:nhwc", "38x1x3x3", "2x38x4x3", "groups=19 stride=2"},
    {"2x20x7x6", "20x4x3x3", "2x20x5x4", "groups=5"},
    {"2x18x7x6", "18x6x3x3", "2x18x5x4", "groups=3"},
    {"2x7x10x9:bf16", "9x7x3x3:bf16", "2x9x4x4:bf16", "stride=2"},
    {"2x7x10x9:f16", "9x7x2x2:f16", "2x9x3x3:f16", "stride=3"},
    {"2x9x31", "5x9x3", "2x5x29"},
};

const std::vector<std::string> kUnevenData{"sparse:0.02",    "pixels:0.1",     "outliers:2,6e4",
                                           "outliers:3,300", "outliers:2,inf", "outliers:2,nan"};

Result is_local(const std::string& problem) { return agrees(problem + " local=true"); }

Result winograd_is_local(const std::string& problem) {
  return passed(gr::check::compare(problem + " impl=winograd local=true", {.threads = 5}));
}

TEST(LocalError, HoldsInEveryPassOfWinograd) {
  for (const ConvWords& layer : kWinogradLayers) {
    for (const std::string& data : kUnevenData) {
      for (const std::string& pass : layer.passes(data, "normal")) {
        EXPECT_TRUE(winograd_is_local(pass));
      }
    }
  }
}

TEST(LocalError, HoldsOnEveryInstructionSet) {
  for (const ConvWords& layer : {kWinogradLayers[0], kWinogradLayers[6]}) {
    for (const std::string data : {"sparse:0.02", "outliers:2,1e30", "outliers:2,-inf"}) {
      for (const std::string& pass : layer.passes(data, "normal")) EXPECT_TRUE(is_local(pass));
    }
    EXPECT_TRUE(is_local(layer.forward("pixels:0.5", "causal")));
  }
}

// Winograd's algorithm leaves out empty tiles, whose zeros must still meet an infinity.
TEST(LocalError, HoldsWhereMostTilesAreEmpty) {
  const ConvWords unshared{"1x190x17x17", "160x190x3x3", "1x160x9x9", "padding=1 stride=2"};
  for (const ConvWords& layer :
       {kWinogradLayers[0], kWinogradLayers[5], kWinogradLayers[6], unshared}) {
    for (const std::string zeros : {"pixels:0.02", "uniform:0,0"}) {
      const std::string bias = " bias=" + layer.w.substr(0, layer.w.find('x'));
      EXPECT_TRUE(winograd_is_local(layer.forward(zeros, "normal") + bias));
      EXPECT_TRUE(winograd_is_local(layer.backward_data(zeros, "normal")));
      for (const std::string other : {"normal", "outliers:2,inf"}) {
        EXPECT_TRUE(winograd_is_local(layer.backward_weights(other, zeros)));
      }
    }
  }
}

TEST(LocalError, HoldsInEveryOtherAlgorithm) {
  for (const ConvWords& layer : kOtherLayers) {
    for (const std::string data : {"pixels:0.1", "outliers:1,6e3", "outliers:2,inf"}) {
      for (const std::string& pass : layer.passes(data, "sparse:0.7")) EXPECT_TRUE(is_local(pass));
      EXPECT_TRUE(is_local(layer.forward("normal", data)));
      EXPECT_TRUE(is_local(layer.backward_weights("normal", data)));
    }
  }
}

TEST(LocalError, HoldsInProductsAndDeformableConvolution) {
  for (const std::string data : {"sparse:0.05", "outliers:2,1e9", "outliers:2,nan"}) {
    EXPECT_TRUE(is_local("matmul a=3x19x33 b=33x21 a~" + data));
    EXPECT_TRUE(is_local("matmul a=1x70 b=70x21:bf16 b~" + data));
    EXPECT_TRUE(
        is_local("deform_conv2d x=2x6x7x8 offsets=2x18x7x8 w=5x6x3x3 padding=1 "
                 "offsets~uniform:0,2 x~" +
                 data));
  }
}

TEST(LocalError, HoldsInTransposedAndFusedConvolution) {
  for (const std::string& data : kUnevenData) {
    EXPECT_TRUE(
        winograd_is_local("conv_transpose x=2x24x8x9:f16 w=24x20x3x3 bias=20 y=f32 x~" + data));
    EXPECT_TRUE(winograd_is_local(
        "conv_transpose_backward_weights x=2x20x8x9 dy=2x24x10x11 dw+=20x24x3x3 dy~" + data));
    EXPECT_TRUE(winograd_is_local(
        "conv_and x=2x24x13x14:nhwc w=20x24x3x3 padding=1 activation=leaky_relu@0.5 x~" + data));
  }
}

TEST(LocalError, MaskedAndOutlyingFiltersLeakNothing) {
  for (const ConvWords& layer : kWinogradLayers) {
    for (const std::string filters : {"causal", "outliers:1,0", "outliers:1,1e9"}) {
      EXPECT_TRUE(winograd_is_local(layer.forward("sparse:0.3", filters)));
    }
  }
  EXPECT_TRUE(winograd_is_local(kWinogradLayers[0].backward_data("outliers:9,1e9", "causal")));
}

TEST(LocalError, CountsOfAMaskAreExact) {
  for (const ConvWords& layer : kWinogradLayers) {
    for (const std::string& pass : {layer.forward("mask:0.9", "uniform:1,1"),
                                    layer.backward_data("mask:0.9", "integers:9999"),
                                    layer.backward_weights("mask:0.9", "uniform:1,1")}) {
      EXPECT_TRUE(passed(gr::check::compare(pass + " impl=winograd exact=true")));
    }
  }
}

// A partial convolution divides by such a mean, and tells holes and full windows by it.
TEST(LocalError, ABoxFilterGivesOneValueForEachCount) {
  const gr::Shape shape{2, 16, 24, 24};
  Values mask(shape.product(), 1);
  for (std::size_t i = 0; i < mask.size(); ++i) mask[i] = i % 24 < 11 ? 1 : 0;
  const Values means =
      gr::ops::conv(tensor(shape, mask), filled(gr::Spec({16, 16, 3, 3}), 1.0 / 9), {}, {}, {})
          .values();
  for (std::size_t i = 0; i < means.size(); ++i) {
    const std::size_t column = i % 22;
    ASSERT_EQ(means[i], column < 9 ? means[0] : column < 11 ? means[column] : 0) << i;
  }
  EXPECT_NEAR(means[0], 16, 1e-4);
}

TEST(LocalError, AWeightGradientIsZeroWhereATapMeetsOnlyPadding) {
  EXPECT_TRUE(
      winograd_is_local("conv_backward_weights x=9x32x2x16 dy=9x32x4x16 dw=32x32x3x3 "
                        "padding=4,1/0,1"));
}

// Terms of one size and both signs cancel in Winograd's points, and leave only rounding errors.
TEST(LocalError, AWeightGradientIsZeroWhereItsNeighboursCancel) {
  gr::check::Case what(kWinogradLayers[0].backward_weights("normal", "normal"));
  const auto twice = [](double sign) {
    return [sign](std::span<double> values, const gr::Shape& shape, std::uint64_t seed) {
      gr::check::sparse(0.01).fill(values, shape, seed);
      const std::size_t image = values.size() / 2;
      for (std::size_t i = 0; i < image; ++i) values[image + i] = sign * values[i];
    };
  };
  what.generators = {{"x", {"repeated", twice(1)}}, {"dy", {"negated", twice(-1)}}};
  what.local = true;
  EXPECT_TRUE(agrees(what));
}

// These have several blocks of channels, several shares, and weights too large to be shared.
TEST(LocalError, HoldsAcrossWinogradsBlocks) {
  const ConvWords deep{"2x190x8x8", "160x190x3x3", "2x160x8x8", "padding=1"};
  EXPECT_TRUE(winograd_is_local(deep.forward("outliers:2,1e9", "normal")));
  EXPECT_TRUE(winograd_is_local(deep.backward_data("sparse:0.1", "outliers:1,1e9")));
  EXPECT_TRUE(winograd_is_local(deep.backward_weights("outliers:9,inf", "sparse:0.1")));
  const ConvWords wide{"3x16x55x54", "9x16x3x3", "3x9x55x54", "padding=1"};
  EXPECT_TRUE(winograd_is_local(wide.forward("outliers:5,nan", "normal")));
  EXPECT_TRUE(winograd_is_local(wide.backward_weights("sparse:0.01", "sparse:0.01")));
  EXPECT_TRUE(winograd_is_local(wide.backward_weights("outliers:5,1e12", "sparse:0.5")));
}

TEST(LocalError, OrdinaryDataStaysWithWinograd) {
  for (const std::string& pass : kWinogradLayers[0].passes("integers:99", "uniform:1,2")) {
    const double direct = gr::check::compare(pass + " impl=gemm").error;
    const double winograd = gr::check::compare(pass + " impl=winograd").error;
    EXPECT_GT(winograd, 1.5 * direct) << pass;
  }
}

/// Whether Winograd's algorithm has left a problem to the direct one, whose error is smaller.
bool is_computed_directly(const std::string& problem) {
  return gr::check::compare(problem + " impl=winograd").error <
         1.5 * gr::check::compare(problem + " impl=gemm").error;
}

TEST(LocalError, AWeightThatIsZeroByChanceStaysWithWinograd) {
  EXPECT_FALSE(is_computed_directly(kWinogradLayers[0].forward("normal", "outliers:1,0")));
  EXPECT_FALSE(is_computed_directly(kWinogradLayers[0].backward_data("normal", "outliers:1,0")));
  EXPECT_TRUE(is_computed_directly(kWinogradLayers[0].forward("normal", "sparse:0.9")));
}

// Each of the four channels in which x is not zero lies in another block of Winograd's depth.
TEST(LocalError, ZeroWeightsAreCountedOverAWholeFilter) {
  gr::check::Case what("conv x=1x256x12x12 w=32x256x3x3 impl=winograd local=true");
  const auto fill_x = [](std::span<double> values, const gr::Shape&, std::uint64_t) {
    std::ranges::fill(values, 0);
    for (std::size_t c = 0; c < 256; ++c) values[c * 144] = 0.3 + static_cast<double>(c) * 1e-3;
    for (std::size_t c = 0; c < 256; c += 64) values[c * 144 + 26] = 0.7;  // Row 2, column 2.
  };
  const auto fill_w = [](std::span<double> values, const gr::Shape& shape, std::uint64_t seed) {
    gr::check::sparse(1).fill(values, shape, seed);
    for (std::size_t c = 0; c < 256; c += 64) values[c * 9] = 0;
  };
  what.generators = {{"x", {"two pixels", fill_x}}, {"w", {"four zeros", fill_w}}};
  EXPECT_TRUE(passed(gr::check::compare(what)));
}

TEST(LocalError, Properties) {
  for_all(20, [](Draw& draw) {
    const std::int64_t kernel = draw.between(2, 5);
    const std::int64_t padding = draw.between(0, 3);
    const std::int64_t side = draw.between(13, 16);
    const std::int64_t ins = draw.between(32, 36);
    const std::int64_t outs = draw.between(32, 36);
    const auto square = [](std::int64_t first, std::int64_t second, std::int64_t extent) {
      return std::to_string(first) + "x" + std::to_string(second) + "x" + std::to_string(extent) +
             "x" + std::to_string(extent);
    };
    const ConvWords layer{
        square(2, ins, side), square(outs, ins, kernel),
        square(2, outs, side + 2 * padding + 1 - kernel),
        "padding=" + std::to_string(padding) + " draw=" + std::to_string(draw.between(1, 9999))};
    const std::string density = std::to_string(std::pow(0.5, draw.between(0, 9)));
    const std::string outliers = "outliers:" + std::to_string(draw.between(1, 30)) + ",";
    const std::string data = draw.one_of<std::string>(
        {"sparse:" + density, "pixels:" + density, "mask:" + density, outliers + "inf",
         outliers + "1e" + std::to_string(draw.between(1, 12))});
    const std::string other = draw.one_of<std::string>({"normal", "normal", "sparse:0.3"});
    const std::string pass = layer.passes(data, other)[draw.between(0, 2)];
    EXPECT_TRUE(passed(gr::check::compare(pass + " local=true", {.threads = 5})));
  });
}

}  // namespace
}  // namespace test
