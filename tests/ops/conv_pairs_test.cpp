// Convolution over pairs of bf16. Where the CPU lacks the instruction, plain loops stand in for it.
#include <cmath>

#include "support/property.h"

namespace test {
namespace {

/// On the best instruction set, and at so many threads that blocks are cut finely.
Result pairs_agree(const std::string& problem) {
  return passed(gr::check::compare(problem + " impl=pairs", {.threads = 7}));
}

std::string why_pairs_decline(const std::string& problem) {
  const gr::check::Case what(problem);
  for (const gr::Candidate& each :
       gr::implementations(what.problem, {.precision = what.precision})) {
    if (each.name.starts_with("pairs:")) return each.declined;
  }
  return "there is no such implementation";
}

/// The dot product of two rows of bf16, as a convolution with a result in `dtype`.
double dot_in_pairs(const Values& a, const Values& b, gr::DType dtype) {
  const gr::Shape shape{1, std::ssize(a), 1};
  const std::array inputs{tensor(shape, a, {}, gr::DType::bf16),
                          tensor(shape, b, {}, gr::DType::bf16), gr::Tensor()};
  const std::array outputs{filled(gr::Spec({1, 1, 1}, dtype), kNan)};
  const gr::Problem problem{
      "conv", {inputs[0].spec(), inputs[1].spec()}, {outputs[0].spec()}, gr::ConvOptions()};
  gr::Plan(problem, {}, "pairs").run(inputs, outputs);
  return outputs[0].values()[0];
}

/// Sums of small integers are exact in f32, so a bf16 result must be their one rounding.
TEST(PairsConv, IsExactAcrossItsTilesAndBlocks) {
  for (const std::string problem : {
           "conv x=1x24x15x15:nhwc:bf16 w=40x24x1x1:bf16 bias=40",
           "conv x=1x130x3x3:bf16 w=83x130x3x3:ohwi:bf16 bias=83:bf16 padding=1",
           "conv x=1x1100x2:bf16 w=270x1100x1:bf16 y=1x270x2",
           "conv x=1x3x9x9:nhwc:bf16 w=16x3x7x7:bf16 stride=2 padding=3",
           "conv x=2x15x9:bf16 w=27x5x2:bf16 y+=2x27x7:bf16 dilation=2 groups=3",
           "conv x=2x3x0:bf16 w=9x3x2:bf16 bias=9 padding=1",
           "conv_backward_data dy=2x9x3x3:bf16 w=9x20x3x2:bf16 dx=2x20x7x9:bf16 stride=2,3",
           "conv_backward_data dy=1x64x2x3x2:bf16 w=64x17x2x2x2:bf16 dx+=1x17x3x4x3:bf16",
           ("conv_backward_weights x=2x3x33x32:bf16 dy=2x17x16x15:bf16 dw=17x3x3x3 dbias=auto "
            "stride=2"),
           "conv_backward_weights x=6x64x9x9:nhwc:bf16 dy=6x9x9x9:nhwc:bf16 dw=9x64x1x1:bf16",
           "conv_backward_weights x=2x70x4x4:bf16 dy=2x70x2x2:bf16 dw+=70x70x3x3:OIhw8i8o",
           "conv_backward_weights x=4x18x5:bf16 dy=4x20x4:bf16 dw=20x9x2 groups=2",
           "conv_backward_weights x=3x37x7:bf16 dy=3x9x5:bf16 dw=9x37x3",
           "conv_backward_weights x=2x2x4500:bf16 dy=2x9x4500:bf16 dw=9x2x1",
       }) {
    EXPECT_TRUE(pairs_agree(problem + " ~integers exact=true"));
  }
}

TEST(PairsConv, RoundsOnceToNearestEven) {
  // Between 256 and 512, bf16 has the even integers.
  EXPECT_EQ(dot_in_pairs({256, 1}, {1, 1}, gr::DType::bf16), 256);
  EXPECT_EQ(dot_in_pairs({256, 3}, {1, 1}, gr::DType::bf16), 260);
  Values spread(2000);
  spread[0] = 256;
  spread[1] = spread[1000] = spread[1998] = spread[1999] = 0.5;
  EXPECT_EQ(dot_in_pairs(spread, Values(2000, 1), gr::DType::bf16), 258);
}

TEST(PairsConv, KeepsInfinityAndNanButNoDenormals) {
  EXPECT_EQ(dot_in_pairs({1, 2, kInfinity}, {1, 1, -1}, gr::DType::bf16), -kInfinity);
  EXPECT_TRUE(std::isnan(dot_in_pairs({1, kNan}, {1, 0}, gr::DType::bf16)));
  EXPECT_EQ(dot_in_pairs({0x1p-126, 0}, {0x1p100, 0}, gr::DType::f32), 0x1p-26);
  EXPECT_EQ(dot_in_pairs({0x1p-127, 0}, {0x1p100, 0}, gr::DType::f32), 0);
  EXPECT_EQ(dot_in_pairs({0x1p-126, 0}, {0.5, 0}, gr::DType::f32), 0);
}

TEST(PairsConv, RoundsWeightsOnlyWhereThePrecisionAllows) {
  const std::string mixed = "conv x=2x10x6x5:bf16 w=19x10x3x2 bias=19";
  EXPECT_TRUE(pairs_agree(mixed + " precision=bf16"));
  EXPECT_TRUE(why_pairs_decline(mixed).starts_with("it rounds weights only"));
  EXPECT_TRUE(why_pairs_decline(mixed + " y=2x19x4x4 precision=bf16")
                  .starts_with("it rounds weights only"));
}

TEST(PairsConv, DeclinesWithAReason) {
  for (const auto& [problem, reason] : std::initializer_list<std::array<std::string, 2>>{
           {"conv x=2x4x6:f16 w=9x4x3:bf16", "it needs bf16 data"},
           {"conv_backward_weights x=2x4x6:bf16 dy=2x9x4 dw=9x4x3", "it needs bf16 data"},
           {"conv x=2x4x6:bf16 w=9x4x3:bf16 bias=9:f64", "it sums in f32"},
           {"conv x=16x256x28x28:bf16 w=256x256x3x3:bf16 padding=1",
            "Winograd's algorithm in f32 does less"},
           {"conv x=16x256x28x28:bf16 w=256x256x3x3:bf16 padding=1 precision=high", ""},
           {"conv x=16x32x28x28:bf16 w=32x32x3x3:bf16 padding=1", ""},
       }) {
    EXPECT_EQ(why_pairs_decline(problem), reason) << problem;
  }
}

TEST(PairsConv, NeedsNoCopyOfChannelsLastData) {
  for (const char* const problem : {
           "conv x=64x64x56x56:nhwc:bf16 w=64x64x1x1:bf16",
           "conv_backward_weights x=64x64x56x56:nhwc:bf16 dy=64x64x56x56:nhwc:bf16 dw=64x64x1x1",
       }) {
    const gr::Problem pass = gr::check::Case(problem).problem;
    EXPECT_LT(gr::Plan(pass, {.threads = 2}, "pairs").scratch_bytes(),
              pass.inputs[0].size_bytes() / 10);
  }
}

}  // namespace
}  // namespace test
