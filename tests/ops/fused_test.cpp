// The kernels that only the graph compiler calls. Problem strings reach them all the same.
#include <cmath>

#include "support/property.h"

namespace test {
namespace {

/// The problem's tensors, in this shape and layout.
std::string norm_problem(const std::string& op, const std::string& data,
                         const std::string& channels) {
  const bool forward = op == "normalize";
  return op + " x=" + data + (forward ? "" : " dy=" + data) + " scale=" + channels +
         " bias=" + channels + " mean=" + channels + " inverse_deviation=" + channels +
         (forward ? "" : " dx=auto dscale=auto dbias=auto");
}

TEST(Fused, NormsAgreeForEveryActivation) {
  for (const std::string activation : {"relu", "relu6", "leaky_relu@0.1", "clip@-0.5,1", "silu",
                                       "gelu", "tanh_gelu", "hard_sigmoid", "hard_swish"}) {
    for (const auto& [data, channels] :
         {std::pair("3x19x5x7:nhwc", "19"), {"40x1100:f64", "1100"}, {"2x3x9x9:bf16", "3"}}) {
      const std::string option = " activation=" + activation;
      EXPECT_TRUE(agrees(norm_problem("normalize", data, channels) + option));
      EXPECT_TRUE(agrees(norm_problem("normalize", data, channels) + option + " addend=" + data));
      EXPECT_TRUE(agrees(norm_problem("normalize_backward", data, channels) + option));
      EXPECT_TRUE(
          agrees(norm_problem("normalize_backward", data, channels) + option + " training=true"));
    }
  }
}

TEST(Fused, NormsGateAsTheActivationsDoAtTheirKinks) {
  for (const std::string activation : {"relu", "relu6", "clip@0,6"}) {
    EXPECT_TRUE(
        agrees(norm_problem("normalize_backward", "3x19x5x7:nhwc", "19") +
               " ~integers inverse_deviation~integers exact=true activation=" + activation));
  }
}

TEST(Fused, NormsApplySiluOverTheWholeRange) {
  Values z{kNan, kInfinity, -kInfinity, 3e38, -3e38, 1e9, -1e9};
  for (int i = -400; i <= 400; ++i) z.push_back(i * 0.3125);
  const gr::DType f32 = gr::DType::f32;
  const gr::Tensor x = tensor({std::ssize(z), 1}, z, {}, f32);
  const gr::Tensor zero = tensor({1}, {0}, {}, f32);
  const gr::Tensor one = tensor({1}, {1}, {}, f32);
  const std::string ports = " x=808x1 mean=1 inverse_deviation=1 activation=silu";
  for (const bool forward : {true, false}) {
    const gr::Problem problem =
        gr::check::Case((forward ? "normalize" : "normalize_backward dy=808x1 dx=auto") + ports)
            .problem;
    const std::vector inputs{x, forward ? gr::Tensor() : filled(x, 1), gr::Tensor(), zero, one};
    const std::vector outputs{gr::Tensor::empty(x)};
    for (const gr::Candidate& candidate : gr::implementations(problem)) {
      gr::Plan(problem, {}, candidate.name).run(inputs, outputs);
      const Values got = outputs[0].values();
      for (std::size_t i = 0; i < z.size(); ++i) {
        const double at = static_cast<float>(z[i]);
        const double gate = 1 / (1 + std::exp(-at));
        const double expected = forward ? at * gate : gate * (1 + at * (1 - gate));
        // The slope is a sum whose terms cancel near z = -1.28.
        const double size =
            forward ? std::abs(expected) : gate * (1 + std::min(std::abs(at), 99.0));
        const double bound = (4 + std::min(std::abs(at), 99.0)) * 0x1p-23 * size + 4e-37;
        ASSERT_TRUE(std::isnan(expected)
                        ? std::isnan(got[i])
                        : got[i] == expected || std::abs(got[i] - expected) <= bound)
            << problem.op << " at " << at << " is " << got[i] << " on " << candidate.name;
      }
    }
  }
}

TEST(Fused, NormGradientsMayEachBeSkipped) {
  const std::string problem =
      "normalize_backward x=9x19 dy=9x19 mean=19 inverse_deviation=19 activation=silu ";
  for (const std::string outputs : {"dx=auto", "dbias=auto", "dx+=9x19 training=true"}) {
    EXPECT_TRUE(agrees(problem + outputs));
  }
}

TEST(Fused, NormsAgreeWhereTheyStream) {
  const std::string data = "4x72x96x96:nhwc";
  EXPECT_TRUE(
      passed(gr::check::compare(norm_problem("normalize", data, "72") + " addend=" + data)));
  EXPECT_TRUE(passed(gr::check::compare(norm_problem("normalize_backward", data, "72") +
                                        " activation=relu6 ~integers")));
  EXPECT_TRUE(passed(gr::check::compare(norm_problem("normalize_backward", data, "72") +
                                        " activation=silu training=true")));
}

TEST(Fused, LinearLayersAgreeWithTheirEpilogues) {
  for (const std::string precision : {"normal", "fast"}) {
    const std::string words = " precision=" + precision + " function=";
    EXPECT_TRUE(agrees("linear_and x=2x110x9 w=530x9 bias=530 z=auto" + words + "gelu"));
    EXPECT_TRUE(agrees("linear_and x=3x1030 w=260x1030" + words + "silu"));
    EXPECT_TRUE(
        agrees("linear_backward_and x=210x530 w=9x530 dy=210x9 saved=210x530 dx=auto "
               "dw=auto dbias=auto" +
               words + "gelu_backward"));
    EXPECT_TRUE(agrees("linear_backward_and x=7x5 w=9x5 dy=7x9 saved=7x5 dx=auto" + words +
                       "relu_backward"));
  }
}

TEST(Fused, StatisticsAreThoseOfBatchNorm) {
  EXPECT_TRUE(
      agrees("batch_statistics x=4x19x5x7:nhwc running_mean=19 running_variance=19 mean=auto "
             "inverse_deviation=auto next_mean=auto next_variance=auto training=true"));
}

TEST(Fused, ConvolutionsAgree) {
  const std::string statistics =
      " mean=auto inverse_deviation=auto next_mean=auto next_variance=auto momentum=0.3";
  EXPECT_TRUE(
      agrees("conv_and x=3x5x19x40:nhwc w=270x5x3x3 bias=270 running_mean=270 running_variance=270 "
             "padding=1" +
             statistics));
  EXPECT_TRUE(agrees("conv_and x=2x6x230:f64 w=8x3x1 running_mean=8 running_variance=8 groups=2" +
                     statistics));
  EXPECT_TRUE(
      agrees("conv_and x=2x2x115x117 w=3x2x2x2 running_mean=3 running_variance=3" + statistics));
  EXPECT_TRUE(
      agrees("conv_and x=1x260x3x35 w=270x260x2x2 bias=270 running_mean=270 running_variance=270 "
             "impl=columns" +
             statistics));
  EXPECT_TRUE(agrees("conv_and x=2x260x3x3 w=270x260x2x2 bias=270 impl=columns activation=relu"));
  EXPECT_TRUE(agrees("conv_and x=3x32x9x10:nhwc w=140x32x3x3 bias=140 padding=1 activation=relu"));
  EXPECT_TRUE(
      agrees("conv_and x=3x24x15x14:bf16 w=24x24x3x3 padding=2 dilation=2 activation=silu"));
}

/// A convolution that also gives the batch statistics of so many channels.
std::string measured(const std::string& words, int channels) {
  const std::string count = std::to_string(channels);
  return "conv_and " + words + " bias=" + count + " running_mean=" + count +
         " running_variance=" + count +
         " mean=auto inverse_deviation=auto next_mean=auto next_variance=auto";
}

TEST(Fused, WinogradsAlgorithmTakesStatistics) {
  for (const std::string data : {"x~normal", "x~pixels:0.05", "x~outliers:3,1e6", "w~causal"}) {
    EXPECT_TRUE(agrees(measured("x=3x24x21x22:nhwc w=140x24x3x3 padding=1 " + data, 140)));
    EXPECT_TRUE(agrees(
        measured("x=2x40x23x18:nhwc w=38x20x3x3 groups=2 stride=2 activation=relu " + data, 38)));
  }
}

TEST(Fused, GroupedKernelsTakeStatisticsAndActivate) {
  for (const char* rest : {" padding=1", " padding=1 activation=relu6"}) {
    const auto grouped = [&](const std::string& words, int channels) {
      return agrees(measured(words + rest, channels));
    };
    EXPECT_TRUE(grouped("x=2x530x9x20:nhwc w=530x1x3x3 groups=530", 530));
    EXPECT_TRUE(grouped("x=2x300x5x131:nhwc w=300x4x3x3 groups=75", 300));
    EXPECT_TRUE(grouped("x=2x18x5x6x7:f64 w=18x1x3x3x3 groups=18 stride=2", 18));
    // Fewer channels than a vector has lanes.
    EXPECT_TRUE(grouped("x=2x3x40x50 w=3x1x3x3 groups=3", 3));
    EXPECT_TRUE(grouped("x=3x1x12x11 w=6x1x5x5", 6));
  }
}

// The sums are whole numbers, exact in f32 and too long for 16 bits.
TEST(Fused, StatisticsAreThoseOfSixteenBitValuesAsStored) {
  const auto exact = [](const std::string& x, const std::string& w, int channels) {
    return agrees(
        measured(x + " " + w + " padding=1 ~integers:50 running_variance~uniform:1,2", channels));
  };
  for (const std::string type : {":nhwc:bf16", ":nhwc:f16", ":bf16"}) {
    EXPECT_TRUE(exact("x=2x24x13x14" + type, "w=21x24x3x3:bf16", 21));
    EXPECT_TRUE(exact("x=2x40x9x10" + type, "w=40x1x3x3 groups=40", 40));
    EXPECT_TRUE(exact("x=2x40x9x10" + type, "w=40x2x3x3 groups=20 dilation=2", 40));
  }
}

TEST(Fused, ChainsAgree) {
  EXPECT_TRUE(
      agrees("chain x=2x19x9x9:nhwc x=19x1x1 x=2x19x9x9 y=2x19x9x9:nhwc "
             "stages=mul:0,1/sub:2,-1/clip@-1,2:-1"));
  EXPECT_TRUE(
      agrees("chain x=3001:f64 x=scalar y=3001:f64 stages=add:0,1/tanh_gelu_backward:0,-1"));
  // More inputs, and more stages, than one of a GPU's launches takes.
  EXPECT_TRUE(
      agrees("chain x=4x24:f16 x=24 x=scalar x=4x1 x=4x24:f16 x=4x24:f16 y=4x24:f16 "
             "stages=add:0,1/mul:-1,2/sub:3,-1/mul:4,4/maximum:-1,5/add:0,-1"));
  EXPECT_TRUE(agrees("chain x=50 x=50 x=50 y=50 stages=relu:0/where:-1,1,2"));
  std::string stages = "add:0,1";
  for (int i = 0; i < 9; ++i) stages += "/tanh:-1/add:-1,0";
  EXPECT_TRUE(agrees("chain x=200 x=200 y=200 stages=" + stages));
}

TEST(Fused, RejectWhatIsNoStageOrActivation) {
  EXPECT_TRUE(rejects("chain x=3 y=3", {"no stages"}));
  EXPECT_TRUE(rejects("chain x=3 y=3 stages=relu:-1", {"operands"}));
  EXPECT_TRUE(rejects("chain x=3 y=3 stages=add:0,1", {"operands"}));
  EXPECT_TRUE(rejects("chain x=3 y=3 stages=sum:0", {"cannot be a stage"}));
  EXPECT_TRUE(rejects("chain x=4 y=3 stages=relu:0", {"broadcast"}));
  EXPECT_TRUE(
      rejects("normalize x=2x3 mean=3 inverse_deviation=3 activation=exp", {"no activation"}));
}

}  // namespace
}  // namespace test
