#include <cmath>

#include "support/property.h"

namespace test {
namespace {

using gr::DType;
using gr::Spec;
namespace ops = gr::ops;

/// A ramp [10, 8, 37, 37] after the permutation (0, 3, 2, 1), rounded as `stored` would hold it.
Values permuted_ramp(DType stored) {
  Values expected;
  for (int n = 0; n < 10; ++n) {
    for (int w = 0; w < 37; ++w) {
      for (int h = 0; h < 37; ++h) {
        for (int c = 0; c < 8; ++c) expected.push_back(((n * 8 + c) * 37 + h) * 37 + w);
      }
    }
  }
  return tensor({std::ssize(expected)}, expected, {}, stored).values();
}

TEST(Permute, ARampIsExactInEveryLayoutTypeAndPrecision) {
  using enum gr::Precision;
  const std::array<std::pair<DType, gr::Precision>, 7> ways{{
      {DType::f32, high},
      {DType::f32, normal},
      {DType::f64, normal},
      {DType::f32, f16},
      {DType::f32, bf16},
      {DType::f16, f16},
      {DType::bf16, bf16},
  }};
  for (const auto& [dtype, precision] : ways) {
    const gr::Scope scope({.precision = precision, .device = device()});
    const Values expected = permuted_ramp(dtype);
    const gr::Var x = gr::input({10, 8, 37, 37}, dtype);
    std::ranges::copy(ramp(x.spec().count()), x.write<double>().begin());
    for (const std::string layout : {"nchw", "nChw4c", "Cnhw4c"}) {
      const gr::Var y = gr::permute(gr::to_layout(x, layout), {0, 3, 2, 1});
      EXPECT_EQ(y.spec(), Spec({10, 37, 37, 8}, dtype, layout, device()));
      EXPECT_TRUE(near(values(gr::to_layout(y, "nchw")), expected)) << layout;
    }
  }
}

TEST(Permute, TransposesEveryWidthOfEveryElementSize) {
  for (const std::string dtype : {"u8", "f16", "f32", "f64"}) {
    // Pixels that are interleaved, sides around each vector's length, and cells of a few elements.
    for (const std::string shape :
         {"2x131x1", "3x131x1", "4x131x1", "131x2x1", "131x3x1", "131x4x1", "3x5x1", "5x17x1",
          "17x9x1", "33x67x1", "9x21x2", "9x21x3"}) {
      EXPECT_TRUE(agrees(("permute x=" + shape).append(":").append(dtype) +
                         " order=1,0,2 x~uniform:0,250 exact=true"));
    }
  }
}

TEST(Permute, JoinsSmallAxesIntoRowsAndColumns) {
  EXPECT_TRUE(agrees("permute x=70x30x3x3 order=2,3,1,0 exact=true"));
  EXPECT_TRUE(agrees("permute x=3x3x30x70 order=3,2,0,1 exact=true"));
  EXPECT_TRUE(agrees("permute x=3x4x5x3x7x4 order=5,4,3,2,1,0 exact=true"));
  EXPECT_TRUE(agrees("reorder x=6x40x30:@-1200,1,40 exact=true"));
}

TEST(Reorder, ZeroesTheLanesThatPadABlockAndNeverTrustsThem) {
  std::vector<float> from(32, NAN);
  std::fill_n(from.begin(), 17, 1.0F);
  std::vector<float> to(20, NAN);
  ops::reorder(gr::Tensor::wrap(from.data(), {1, 17, 1, 1}, "nChw16c"),
               gr::Tensor::wrap(to.data(), {1, 17, 1, 1}, "nChw4c"));
  EXPECT_EQ(std::ranges::count(to, 1.0F), 17);
  EXPECT_EQ(std::vector(to.begin() + 17, to.end()), std::vector(3, 0.0F));
}

void check_all_pairs(const std::string& shape, std::initializer_list<std::string> layouts) {
  Draw draw(0);
  for (const std::string& from : layouts) {
    for (const std::string& to : layouts) {
      std::ostringstream problem;
      problem << "reorder x=" << shape << ":" << from << ":" << to_string(draw.dtype())
              << " y=" << to << ":" << to_string(draw.dtype()) << " exact=true";
      EXPECT_TRUE(agrees(problem.str()));
    }
  }
}

TEST(Reorder, ConvertsBetweenAnyTwoLayouts) {
  check_all_pairs("2x19x3x5", {"nchw", "nhwc", "nChw4c", "nChw8c", "nChw16c", "Cnhw4c"});
  check_all_pairs("2x19x9", {"ncw", "nwc", "nCw8c", "Cnw4c"});
  check_all_pairs("2x19x2x3x2", {"ncdhw", "ndhwc", "nCdhw16c", "Cndhw4c"});
  check_all_pairs("19x9x2x1", {"oihw", "ohwi", "hwio", "OIhw8i8o", "OIhw16i16o", "OIhw8o8i",
                               "OIhw16o16i", "IOhw16o16i", "Ohwi8o"});
  check_all_pairs("9x3x10x1x2",
                  {"goihw", "hwigo", "gOIhw8i8o", "gIOhw16o16i", "gOhwi8o", "Goihw8g", "Goihw16g"});
}

/// Each 16-bit value, its neighbours in f32, and the ties between it and the next.
template <class Narrow>
std::vector<float> hard_to_round() {
  std::vector<float> floats;
  for (int bits = 0; bits <= 0xffff; ++bits) {
    const auto value = static_cast<float>(std::bit_cast<Narrow>(static_cast<std::uint16_t>(bits)));
    const auto next =
        static_cast<float>(std::bit_cast<Narrow>(static_cast<std::uint16_t>(bits + 1)));
    const float tie = value / 2 + next / 2;
    floats.insert(floats.end(),
                  {value, tie, std::nextafter(tie, 0.0F), std::nextafter(tie, 2 * tie)});
  }
  floats.insert(floats.end(),
                {65519, 65520, 3.4e38F, std::bit_cast<float>(0x7fffffffU), 0, 0, 0, 0});
  return floats;
}

template <class Narrow>
void check_rounding() {
  const std::vector<float> floats = hard_to_round<Narrow>();
  const gr::Tensor wide = gr::Tensor::wrap(floats.data(), {std::ssize(floats)});
  const gr::Tensor expected = tensor(wide.shape(), wide.values(), {}, gr::dtype_of<Narrow>());
  for (const std::string& isa : gr::info().instruction_sets) {
    const auto convert = [&](const gr::Tensor& from, const Spec& spec) {
      const std::array to{gr::Tensor::empty(spec)};
      gr::Plan({"reorder", {from}, {spec}}, {}, ":" + isa).run({&from, 1}, to);
      return to[0].values();
    };
    EXPECT_TRUE(near(convert(wide, expected), expected.values())) << isa;
    EXPECT_TRUE(near(convert(expected, wide), expected.values())) << isa;
  }
}

TEST(Reorder, RoundsToNearestEvenOnEveryInstructionSet) {
  check_rounding<gr::Half>();
  check_rounding<gr::BFloat16>();
}

TEST(Reorder, IntegersTruncateAndSaturate) {
  const gr::Tensor x = tensor({6}, {-1.9, 2.9, 300, -1e30, 1e30, NAN});
  EXPECT_TRUE(near(ops::reorder(x, gr::make({}, DType::u8)).values(), {0, 2, 255, 0, 255, 0}));
  EXPECT_TRUE(near(ops::reorder(x, gr::make({}, DType::i32)).values(),
                   {-1, 2, 300, -2147483648.0, 2147483647, 0}));

  const std::array<std::int64_t, 2> large{(std::int64_t{1} << 62) + 1, -1};
  const gr::Tensor moved = ops::permute(gr::Tensor::wrap(large.data(), {1, 2}), {}, {{1, 0}});
  EXPECT_EQ(*moved.data<std::int64_t>(), large[0]);
}

TEST(Reshape, FollowsLogicalOrderAndResizes) {
  const gr::Var x = gr::input({1, 2, 2, 2}, DType::f32, "nhwc");
  const gr::Var flat = gr::flatten(x);
  std::ranges::copy(ramp(8), x.write<float>().begin());
  EXPECT_TRUE(near(values(flat), ramp(8)));
  EXPECT_EQ(gr::reshape(x, {-1, 2}).shape(), gr::Shape({4, 2}));
  EXPECT_EQ(gr::reshape(gr::input({1, 1}), {}).shape(), gr::Shape());
  x.resize({0, 3, 2, 2});
  EXPECT_EQ(flat.shape(), gr::Shape({0, 12}));
}

TEST(LayoutOperators, RejectInvalidArguments) {
  EXPECT_TRUE(rejects("permute x=2x3 order=0", {"order is [0]", "[2, 3]"}));
  EXPECT_TRUE(rejects("permute x=2x3 order=0,0", {"axis 0 twice"}));
  EXPECT_TRUE(rejects("permute x=2x3 order=0,2", {"axis 2 is out of range"}));
  EXPECT_TRUE(rejects("reorder x=2x3 y=3x2", {"y has shape [3, 2], expected [2, 3]"}));
  EXPECT_TRUE(rejects("reorder x=2x3 y=nhwc", {"'nhwc' has 4 axes"}));
  EXPECT_TRUE(rejects("reorder x=2x3:i32 y+=2x3:i32", {"only floating types accumulate"}));
  EXPECT_TRUE(rejects("reshape x=2x3 shape=4,-1", {"cannot become [4, -1]"}));
  EXPECT_TRUE(rejects("reshape x=2x3 shape=-1,-1", {"cannot become [-1, -1]"}));
  EXPECT_TRUE(rejects("reshape x=0x3 shape=0,-1", {"leaves -1 open"}));
  EXPECT_TRUE(rejects("broadcast x=2x3 y=3x3", {"does not broadcast"}));
}

TEST(LayoutOperators, RepeatEachElementAFewTimes) {
  for (const std::string type : {"f32", "bf16", "f64"}) {
    const std::string start = "broadcast x=77x1:" + type + " y=77x";
    for (const std::string times : {"2:", "3:", "4:", "5:"}) {
      EXPECT_TRUE(agrees((start + times).append(type)));
    }
  }
}

TEST(LayoutOperators, Properties) {
  for_all(150, [](Draw& draw) {
    const auto rank = static_cast<int>(draw.between(1, gr::kMaxRank));
    gr::Shape shape = draw.dims(rank, 1, rank > 4 ? 2 : 4);
    shape[draw.between(0, rank - 1)] = draw.channels();
    shape[draw.between(0, rank - 1)] = draw.channels();
    const gr::Dims order = draw.permutation(rank);
    const DType dtype = draw.one_in(5) ? draw.one_of({DType::u8, DType::i64}) : draw.dtype();
    const Spec x = draw.spec(shape, dtype);

    gr::check::Case what =
        draw.with_outputs({"permute", {x}, {}, gr::PermuteOptions{order}}, draw.dtype());
    what.exact = !what.problem.outputs[0].accumulate;
    what.generators["x"] = gr::check::normal(0, 100);
    EXPECT_TRUE(agrees(what));
    EXPECT_TRUE(agrees(
        draw.with_outputs({"reshape", {x}, {*what.problem.outputs[0].shape}}, draw.dtype())));
    if (!gr::is_floating(dtype)) return;
    EXPECT_TRUE(is_adjoint([&](const gr::Var& v) { return gr::permute(v, order); }, x));
  });
}

/// Needs 13 GB.
TEST(SlowHugeTensor, HasTheRightValuesAtTheFarEnd) {
  constexpr std::int64_t kRows = (1 << 15) + 1;
  constexpr std::int64_t kColumns = 1 << 16;
  const gr::Tensor bytes = gr::Tensor::zeros(Spec({kRows, kColumns}, DType::u8));
  ASSERT_GT(bytes.count(), std::int64_t{1} << 31);
  bytes.mutable_data<std::uint8_t>()[bytes.count() - 2] = 7;
  EXPECT_EQ(ops::permute(bytes, {}, {{1, 0}}).data<std::uint8_t>()[bytes.count() - kRows - 1], 7);
  gr::release_cached_memory();

  const gr::Tensor floats = ops::reorder(bytes, gr::make({}, DType::f32));
  ops::add(floats, floats, floats);
  EXPECT_EQ(floats.data<float>()[floats.count() - 2], 14);
  EXPECT_TRUE(near(ops::sum(floats).values(), {14}));

  const gr::Tensor x =
      gr::Tensor::wrap(floats.data<float>(), {1, 64, kRows, kColumns / 64}, "nhwc");
  const gr::Tensor y = ops::conv(x, filled(Spec({1, 64, 1, 1}), 2), {});
  EXPECT_EQ(y.data<float>()[y.count() - 1], 28);
  EXPECT_EQ(ops::conv_backward_weights(x, y, gr::Shape{1, 64, 1, 1}).dw.values()[62], 14 * 28);
  const gr::Tensor pooled = ops::avg_pool(x, {}, {.kernel = {1, 16}});
  EXPECT_EQ(pooled.data<float>()[pooled.count() - 2], 14.0F / 16);
}

}  // namespace
}  // namespace test
