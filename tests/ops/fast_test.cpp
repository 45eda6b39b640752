// `Precision::fast`. The checker runs the int16 products on every instruction set, whether or not
// they would be chosen there.
#include <cmath>

#include "support/property.h"

namespace test {
namespace {

Result agrees_at_fast(const std::string& problem) { return agrees(problem + " precision=fast"); }

/// The problem with that data in one of its inputs.
std::string with(const std::string& problem, const std::string& input, const std::string& data) {
  return problem + " " + input + "~" + data;
}

/// A problem of each kind and pass, and the names of its two factors.
struct Factors {
  std::string problem;
  std::string first;
  std::string second;
};

const std::vector<Factors> kProducts{
    {"linear x=13x300 w=37x300", "x", "w"},
    {"matmul a=2x9x70:acb b=2x70x21", "a", "b"},
    {"matmul_backward a=300x19 b=19x23 dy=300x23 db=auto", "a", "dy"},
    {"conv x=2x35x6x5:nhwc w=19x35x3x3 stride=2 padding=1", "x", "w"},
    {"conv_backward_data dy=2x20x4x3 w=20x18x3x3 dx=2x18x7x6 stride=2 padding=1", "dy", "w"},
    {"conv_backward_weights x=5x18x17x15 dy=5x9x9x8 dw=9x18x3x3 stride=2 padding=1", "x", "dy"},
};

TEST(Fast, AgreesAcrossTilesBlocksAndPackings) {
  for (const std::string problem : {
           "linear x=1x1 w=1x1",
           "linear x=250x257 w=67x257 bias=67",
           "linear x=7x515 w=530x515 bias=530",
           "linear x=410x33 w=21x33:ba y+=410x21",
           "linear x=9x70:bf16 w=19x70:f16 y=f32",
           "matmul a=3x1x7x31:abdc b=2x31x65",
           "matmul a=130x270:ba b=270x290",
           "matmul_backward a=4200x5 b=5x9 dy=4200x9 da=auto db+=5x9",
           "linear_backward x=3x90x40 w=50x40 dy=3x90x50 dx=auto dw=auto dbias=auto",
           "conv x=1x300x15x15:nhwc w=20x300x1x1 bias=20",
           "conv x=1x33x7x7 w=70x33x3x3:ohwi padding=1 dilation=2",
           "conv x=1x3x19x19:nhwc w=16x3x7x7 stride=2 padding=3",
           "conv x=2x15x9 w=27x5x2 y+=2x27x7 dilation=2 groups=3",
           "conv x=2x3x0 w=9x3x2 bias=9 padding=1",
           "conv_backward_data dy=2x9x3x3 w=9x20x1x1 dx=2x20x6x5 stride=2",
           "conv_backward_weights x=2x3x33x32 dy=2x17x16x15 dw=17x3x3x3 dbias=auto stride=2",
           "conv_backward_weights x=4x18x5 dy=4x20x4 dw+=20x9x2 groups=2",
           "conv_backward_weights x=2x2x4500 dy=2x9x4500 dw=9x2x1",
           "deform_conv2d x=1x70x5x6 offsets=1x18x5x6 mask=1x9x5x6 w=10x35x3x3 bias=10 padding=1",
           ("deform_conv2d_backward x=2x20x9x8 offsets=2x8x8x7 w=18x10x2x2 dy=2x18x8x7 dx=auto "
            "doffsets=auto dw=auto"),
           "scaled_dot_product_attention q=2x70x64 k=2x300x64 v=2x300x24",
           ("scaled_dot_product_attention_backward q=230x64 k=270x64 v=270x64 dy=230x64 dq=auto "
            "dk=auto dv=auto"),
           ("scaled_dot_product_attention_backward q=2x20x16 k=2x19x16 v=2x19x8 mask=20x19 "
            "dy=2x20x8 dq=auto dk=auto dv=auto dmask=auto"),
       }) {
    EXPECT_TRUE(agrees_at_fast(problem));
  }
}

TEST(Fast, AgreesOnDrawnLinearLayers) {
  for_all(12, [](Draw& draw) {
    const gr::Shape x{draw.between(1, 30), draw.between(1, 600)};
    gr::check::Case what = draw.with_outputs(
        {"linear",
         {draw.spec(x, gr::DType::f32), draw.spec({draw.channels(), x[1]}, gr::DType::f32)}},
        gr::DType::f32);
    what.precision = gr::Precision::fast;
    ASSERT_TRUE(agrees(what));
  });
}

/// The squares of all these leave the range of f32.
TEST(Fast, HoldsItsBoundOnTinyAndHugeData) {
  for (const auto& [problem, first, second] : kProducts) {
    for (const auto& [one, other] : {std::pair("1e-35", "1"),
                                     {"1", "1e-35"},
                                     {"1e-18", "1e-18"},
                                     {"1e35", "1e-3"},
                                     {"1e-30", "1e36"},
                                     {"1e36", "1e-30"}}) {
      const std::string normal = "normal:0,";
      EXPECT_TRUE(agrees_at_fast(with(with(problem, first, normal + one), second, normal + other)));
    }
  }
}

/// Equal terms give the largest sums that a block can have.
TEST(Fast, NeverOverflows) {
  for (const auto& [problem, first, second] : kProducts) {
    EXPECT_TRUE(agrees_at_fast(problem + " ~uniform:0.999,1"));
    EXPECT_TRUE(agrees_at_fast(problem + " ~uniform:-1,-0.999"));
  }
}

TEST(Fast, KeepsErrorsLocal) {
  for (const auto& [problem, first, second] : kProducts) {
    for (const std::string& factor : {first, second}) {
      for (const std::string data : {"sparse:0.01", "outliers:3,1e9", "outliers:2,1e30"}) {
        EXPECT_TRUE(agrees_at_fast(with(problem + " local=true", factor, data)));
      }
      EXPECT_TRUE(agrees_at_fast(with(problem, factor, "sparse:0.1")));
    }
    for (const std::string data : {"outliers:2,nan", "outliers:2,inf"}) {
      EXPECT_TRUE(agrees_at_fast(with(problem + " local=true", first, data)));
    }
  }
  EXPECT_TRUE(agrees_at_fast("linear x=13x300 w=37x300 w~outliers:2,nan local=true"));
}

Values in_int16(const std::string& problem, const std::vector<gr::Tensor>& inputs) {
  const gr::Plan plan(gr::check::Case(problem).problem, {.precision = gr::Precision::fast},
                      "int16");
  const gr::Tensor y = gr::Tensor::empty(plan.outputs()[0]);
  plan.run(inputs, {&y, 1});
  return y.values();
}

/// The same values, but for the last `count`, which are a thousand times as large.
gr::Tensor with_another_end(const gr::Tensor& given, std::int64_t count) {
  Values values = given.values();
  for (double& value : std::span(values).last(count)) value *= 1000;
  return tensor(given.shape(), values);
}

Values head_of(Values values, std::size_t count) {
  values.resize(count);
  return values;
}

/// Zero above the diagonal.
gr::Tensor triangular(std::int64_t side) {
  Values values = random(gr::Spec({side, side}), 7).values();
  for (std::int64_t i = 0; i < side * side; ++i) values[i] *= i % side <= i / side ? 1 : 0;
  return tensor({side, side}, values);
}

TEST(Fast, MaskedTermsChangeNoBit) {
  const gr::Tensor row = random(gr::Spec({1, 40}));
  const auto linear = [](const gr::Tensor& x) {
    return head_of(in_int16("linear x=1x40 w=40x40", {x, triangular(40), {}}), 30);
  };
  EXPECT_EQ(linear(row), linear(with_another_end(row, 10)));

  const gr::Tensor channels = random(gr::Spec({1, 40, 1}));
  const auto conv = [](const gr::Tensor& x) {
    const gr::Tensor w = tensor({40, 40, 1}, triangular(40).values());
    return head_of(in_int16("conv x=1x40x1 w=40x40x1", {x, w, {}}), 30);
  };
  EXPECT_EQ(conv(channels), conv(with_another_end(channels, 10)));

  // The last ten of forty tokens are hidden from the first thirty.
  const gr::Tensor tokens = random(gr::Spec({40, 8}));
  const gr::Tensor others = with_another_end(tokens, 80);
  const auto product = [](const gr::Tensor& v) {
    return head_of(in_int16("matmul a=40x40 b=40x8", {triangular(40), v}), 240);
  };
  EXPECT_EQ(product(tokens), product(others));

  const gr::Tensor seen = tensor({40, 40}, triangular(40).values(), {}, gr::DType::boolean);
  for (const gr::Tensor& mask : {gr::Tensor(), seen}) {
    const auto attend = [&](const gr::Tensor& x) {
      const std::string problem = "scaled_dot_product_attention q=40x8 k=40x8 v=40x8 ";
      return head_of(
          in_int16(problem + (mask ? "mask=40x40:bool" : "is_causal=true"), {tokens, x, x, mask}),
          240);
    };
    EXPECT_EQ(attend(tokens), attend(others));
  }
}

TEST(Fast, ANanChangesNoOtherRowsBits) {
  const gr::Tensor w = random(gr::Spec({9, 300}), 1);
  Values x = random(gr::Spec({4, 300})).values();
  const Values clean = in_int16("linear x=4x300 w=9x300", {tensor({4, 300}, x), w, {}});
  x.back() = kNan;
  const Values spoilt = in_int16("linear x=4x300 w=9x300", {tensor({4, 300}, x), w, {}});
  EXPECT_EQ(head_of(clean, 27), head_of(spoilt, 27));
  EXPECT_TRUE(near(Values(spoilt.begin() + 27, spoilt.end()), Values(9, kNan)));
}

TEST(Fast, ServesSixteenBitDataBlockByBlock) {
  for (const std::string problem : {
           "linear x=250x600:f16 w=70x600 bias=70 precision=f16",
           "linear x=7x30:bf16 w=530x30 precision=bf16",
           "linear x=3x17000:f16 w=2x17000 precision=f16",
           "matmul a=2x9x300:acb:bf16 b=2x300x21:bf16 precision=bf16",
           "linear_backward x=600x19:f16 w=23x19 dy=600x23:f16 dx=auto dw=auto precision=f16",
           "matmul_backward a=600x19:f16 b=19x23 dy=600x23:f16 db=f32 precision=f16",
       }) {
    EXPECT_TRUE(agrees(problem));
  }
}

TEST(Fast, RoundsOnlyWhereItWasAskedFor) {
  const auto error = [](const std::string& words) {
    return gr::check::compare("linear x=9x512 w=9x512 " + words).error;
  };
  EXPECT_GT(error("precision=fast impl=int16"), 1e-4);
  EXPECT_LT(error("precision=fast"), 1e-6) << "so few rows and columns gain nothing";
  for (const std::string words :
       {"", "precision=high", "precision=bf16 y=f32", "precision=fast y=f64"}) {
    EXPECT_TRUE(fails<gr::Unsupported>([&] { error(words + " impl=int16"); }, {"int16"}));
  }
}

}  // namespace
}  // namespace test
