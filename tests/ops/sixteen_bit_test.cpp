// Memory-bound operators on bf16 and f16, whose microkernels convert in registers.
#include <bit>
#include <cmath>
#include <regex>

#include "support/testing.h"

namespace test {
namespace {

/// `problem` has "@" for its data, with a shape and a layout, and "#" for a 16-bit type.
Result agrees_in_sixteen_bits(const std::string& problem, const std::string& data = "") {
  const std::string shaped = std::regex_replace(problem, std::regex("@"), data + ":#");
  for (const char* type : {"bf16", "f16"}) {
    if (Result result = agrees(std::regex_replace(shaped, std::regex("#"), type)); !result)
      return result;
  }
  return testing::AssertionSuccess();
}

/// " name=size" for each name.
std::string ports(std::initializer_list<const char*> names, const std::string& size) {
  std::string all;
  for (const char* name : names) all.append(" ").append(name).append("=").append(size);
  return all;
}

TEST(SixteenBits, BatchAndGroupNormsAgree) {
  const std::string gradients = " dx=@ dscale=auto dbias=auto";
  for (const auto& [data, channels] : {std::pair("3x38x9x11:nhwc", "38"),
                                       {"3x6x23x25", "6"},
                                       {"3x1100x5x5:nhwc", "1100"},
                                       {"3x10x3x3", "10"}}) {
    const std::string scale = ports({"scale"}, channels);
    EXPECT_TRUE(agrees_in_sixteen_bits("batch_norm x=@ y=@ training=true" + scale, data));
    EXPECT_TRUE(agrees_in_sixteen_bits("group_norm x=@ y=@ groups=2" + scale, data));
    const std::string backward =
        std::string("batch_norm_backward x=@ dy=@")
            .append(ports({"scale", "mean", "inverse_deviation"}, channels))
            .append(gradients);
    EXPECT_TRUE(agrees_in_sixteen_bits(backward, data));
    EXPECT_TRUE(agrees_in_sixteen_bits(backward + " training=true", data));
    EXPECT_TRUE(agrees_in_sixteen_bits(
        "group_norm_backward x=@ dy=@ mean=3x2 inverse_deviation=3x2 groups=2" + gradients, data));
  }
}

TEST(SixteenBits, LayerAndRmsNormsAgree) {
  for (const char* data : {"37x5", "37x96", "37x203"}) {
    EXPECT_TRUE(agrees_in_sixteen_bits("layer_norm x=@ y=@ mean=auto", data));
    EXPECT_TRUE(agrees_in_sixteen_bits("rms_norm x=@ y=@", data));
    EXPECT_TRUE(agrees_in_sixteen_bits(
        "layer_norm_backward x=@ dy=@ mean=37 inverse_deviation=37 dx=@ dscale=auto dbias=auto",
        data));
    EXPECT_TRUE(agrees_in_sixteen_bits(
        "rms_norm_backward x=@ dy=@ inverse_deviation=37 dx=@ dscale=auto", data));
  }
}

TEST(SixteenBits, FusedNormsAgree) {
  for (const auto& [data, channels] :
       {std::pair("3x19x9x11:nhwc", "19"), {"21x1100", "1100"}, {"2x70", "70"}}) {
    for (const char* activation : {"relu", "silu", "gelu"}) {
      const std::string rest = ports({"scale", "bias", "mean", "inverse_deviation"}, channels) +
                               " activation=" + activation;
      EXPECT_TRUE(agrees_in_sixteen_bits("normalize x=@ y=@" + rest, data));
      EXPECT_TRUE(agrees_in_sixteen_bits("normalize x=@ addend=@ y=@" + rest, data));
      const std::string backward = "normalize_backward x=@ dy=@ dscale=auto dbias=auto" + rest;
      EXPECT_TRUE(agrees_in_sixteen_bits(backward, data));
      EXPECT_TRUE(agrees_in_sixteen_bits(backward + " dx=@", data));
      EXPECT_TRUE(agrees_in_sixteen_bits(backward + " dx=@ training=true", data));
    }
  }
}

TEST(SixteenBits, PoolingAgrees) {
  for (const char* channels : {"3", "19", "80"}) {
    const std::string x = std::string("2x") + channels + "x9x9:nhwc";
    const std::string y = std::string("2x") + channels + "x5x5:nhwc:#";
    const std::string window = " kernel=3 stride=2 padding=1";
    const std::string gradient = std::string(" dy=").append(y).append(" dx=@").append(window);
    EXPECT_TRUE(agrees_in_sixteen_bits("max_pool x=@" + window, x));
    EXPECT_TRUE(agrees_in_sixteen_bits("max_pool x=@ positions=auto" + window, x));
    EXPECT_TRUE(agrees_in_sixteen_bits("max_pool_backward x=@" + gradient, x));
    EXPECT_TRUE(agrees_in_sixteen_bits("max_pool_backward x=@ ties=all" + gradient, x));
    EXPECT_TRUE(agrees_in_sixteen_bits("avg_pool x=@" + window, x));
    EXPECT_TRUE(agrees_in_sixteen_bits("avg_pool_backward count_padding=false" + gradient, x));
  }
  for (const char* x : {"2x19x23x25:nhwc", "2x19x23x25"}) {
    EXPECT_TRUE(agrees_in_sixteen_bits("avg_pool x=@ output_size=1", x));
    EXPECT_TRUE(agrees_in_sixteen_bits("avg_pool_backward dy=2x19x1x1:# dx=@ output_size=1", x));
  }
}

TEST(SixteenBits, ElementwiseOperatorsAgree) {
  for (const std::string op : {"relu", "relu6", "silu", "gelu", "hard_swish"}) {
    EXPECT_TRUE(agrees_in_sixteen_bits(op + " x=@", "2203"));
    EXPECT_TRUE(agrees_in_sixteen_bits(op + "_backward x=@ dy=@", "2203"));
  }
  for (const char* rest : {"b=@", "b=3x150x9x9:nhwc y=f32", "b=3x150x1x1:#", "b=150x1x1 y=@",
                           "b=scalar", "b=@ y+=@", "b=3x150x9x9:nhwc:f16 y=bf16"}) {
    EXPECT_TRUE(agrees_in_sixteen_bits(std::string("add a=@ ") + rest, "3x150x9x9:nhwc"));
    EXPECT_TRUE(agrees_in_sixteen_bits(std::string("mul a=@ ") + rest, "3x150x9x9:nhwc"));
  }
  for (const char* stages : {"mul:0,1/add:-1,2/relu_backward:0,-1", "mul:0,1/sub:2,-1"}) {
    EXPECT_TRUE(agrees_in_sixteen_bits(
        std::string("chain x=@ x=3x150x1x1 x=@ y=@ stages=") + stages, "3x150x9x9:nhwc"));
  }
}

TEST(SixteenBits, GradientsOfBroadcastProductsAgree) {
  for (const char* data : {"3x37x19x17:nhwc", "3x37x19x17"}) {
    EXPECT_TRUE(agrees_in_sixteen_bits("mul_backward a=@ b=3x37x1x1:# dy=@ da=auto db=auto", data));
    EXPECT_TRUE(agrees_in_sixteen_bits("mul_backward a=37x1x1 b=@ dy=@ da=f32 db=auto", data));
  }
}

/// x + 0 only converts x, and does so in the microkernel of `add`.
TEST(SixteenBits, ResultsRoundAsTheScalarConversionsDo) {
  // For each upper half, the lower halves around the ties of bf16 and of f16.
  constexpr std::array<std::uint32_t, 7> kLowerHalves{0,      0x1000, 0x3000, 0x7fff,
                                                      0x8000, 0x8001, 0xffff};
  std::vector<float> x;
  for (std::uint32_t upper = 0; upper <= 0xffff; ++upper) {
    for (const std::uint32_t lower : kLowerHalves)
      x.push_back(std::bit_cast<float>(upper << 16 | lower));
  }
  const std::vector<float> zeros(x.size(), -0.0F);
  const gr::Spec spec({std::ssize(x)}, gr::DType::f32);
  const std::vector inputs{gr::Tensor::wrap(x.data(), spec), gr::Tensor::wrap(zeros.data(), spec)};
  const auto expect_rounded = [&]<class S>(S) {
    const std::vector outputs{gr::Tensor::empty(gr::Spec(spec.shape(), gr::dtype_of<S>()))};
    const gr::Problem problem{"add", {spec, spec}, {outputs[0].spec()}};
    for (const gr::Candidate& candidate : gr::implementations(problem)) {
      if (candidate.name == "reference") continue;
      gr::Plan(problem, {}, candidate.name).run(inputs, outputs);
      const S* const y = outputs[0].template data<S>();
      for (std::size_t i = 0; i < x.size(); ++i) {
        ASSERT_TRUE(std::isnan(x[i]) ? std::isnan(static_cast<float>(y[i]))
                                     : y[i].bits == S(x[i]).bits)
            << x[i] << " became " << static_cast<float>(y[i]) << " on " << candidate.name;
      }
    }
  };
  expect_rounded(gr::BFloat16());
  expect_rounded(gr::Half());
}

}  // namespace
}  // namespace test
