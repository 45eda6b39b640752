// Booleans, comparisons and `where`.
#include "support/property.h"

namespace test::logic {
namespace {

using enum gr::DType;

gr::Var list(const Values& numbers, gr::DType dtype = f32) {
  return gr::parameter(tensor({std::ssize(numbers)}, numbers, {}, dtype));
}

TEST(Logic, OnlyNotEqualIsTrueBesideANan) {
  const gr::Var a = list({1, 2, 3, kNan, -0.0});
  const gr::Var b = list({2, 2, 2, kNan, 0});
  EXPECT_EQ(equal(a, b).dtype(), boolean);
  EXPECT_EQ(values(equal(a, b)), Values({0, 1, 0, 0, 1}));
  EXPECT_EQ(values(not_equal(a, b)), Values({1, 0, 1, 1, 0}));
  EXPECT_EQ(values(less(a, b)), Values({1, 0, 0, 0, 0}));
  EXPECT_EQ(values(less_equal(a, b)), Values({1, 1, 0, 0, 1}));
  EXPECT_EQ(values(greater(a, b)), Values({0, 0, 1, 0, 0}));
  EXPECT_EQ(values(greater_equal(a, b)), Values({0, 1, 1, 0, 1}));
}

TEST(Logic, ComparesTensorsAsStoredAndRoundsNumbers) {
  EXPECT_EQ(values(equal(list({0x1p24 + 1}, i32), list({0x1p24}))), Values{0});
  EXPECT_EQ(values(equal(list({0.1}), gr::constant(0.1, f64))), Values{0});
  EXPECT_EQ(values(equal(list({0.1}, f16), 0.1)), Values{1});
  EXPECT_EQ(values(less(list({0, 1, 255}, u8), 0.5)), Values({1, 0, 0}));
  EXPECT_EQ(values(less(list({0, 1, 255}, u8), 256)), Values({1, 1, 1}));
}

TEST(Logic, AnythingButZeroIsTrue) {
  const gr::Var a = list({0, 1e-300, kNan, -kInfinity}, f64);
  const gr::Var b = list({0, 0, 256, 1}, i32);
  EXPECT_EQ(values(cast(a, boolean)), Values({0, 1, 1, 1}));
  EXPECT_EQ(values(cast(b, boolean)), Values({0, 0, 1, 1}));
  EXPECT_EQ(values(logical_and(a, b)), Values({0, 0, 1, 1}));
  EXPECT_EQ(values(logical_or(a, b)), Values({0, 1, 1, 1}));
  EXPECT_EQ(values(logical_xor(a, b)), Values({0, 1, 0, 0}));
  EXPECT_EQ(values(logical_not(a)), Values({1, 0, 0, 0}));
  EXPECT_EQ(values(is_nan(a)), Values({0, 0, 1, 0}));
  EXPECT_EQ(values(is_inf(a)), Values({0, 0, 0, 1}));
}

TEST(Logic, AnyByteButZeroIsATrueBoolean) {
  std::array<std::uint8_t, 40> bytes{};
  bytes[1] = 2;
  bytes[39] = 255;
  const gr::Var mask =
      gr::constant(gr::Tensor::wrap(static_cast<void*>(bytes.data()), gr::Spec({40}, boolean)));
  EXPECT_EQ(values(gr::sum(mask)), Values{2});
  EXPECT_EQ(values(gr::sum(cast(mask, f32))), Values{2});
  EXPECT_EQ(values(gr::sum(equal(mask, 1))), Values{2});
  EXPECT_TRUE(any(mask).read<bool>()[0]);
}

TEST(Logic, CopiesBooleansToAndFromEveryType) {
  for (const std::string type : {"f32", "f64", "f16", "bf16", "i32", "i64", "u8", "bool"}) {
    EXPECT_TRUE(agrees("reorder x=2x5x19:" + type + " y=nwc:bool x~sparse:0.5"));
    EXPECT_TRUE(agrees("reorder x=2x5x19:bool y=nCw4c:" + type + " x~sparse:0.5"));
  }
  EXPECT_TRUE(agrees("reorder x=70:bool y+=f16 x~sparse:0.5"));
  EXPECT_TRUE(agrees("pad x=3x5:bool before=1 value=7 x~sparse:0.5"));
}

TEST(Logic, WhereIgnoresTheOtherValueAndItsGradient) {
  const gr::Var a = list({1, kNan, 3});
  const gr::Var b = gr::parameter(tensor({}, {9}));
  const gr::Var y = where(logical_not(is_nan(a)), a, b);
  const std::vector<gr::Var> slopes = grad(y, {a, b}, list({2, kInfinity, 5}));
  EXPECT_EQ(values(y), Values({1, 9, 3}));
  EXPECT_EQ(values(slopes[0]), Values({2, 0, 5}));
  EXPECT_EQ(values(slopes[1]), Values{kInfinity});
  EXPECT_EQ(values(where(is_nan(a), -kInfinity, a)), Values({1, -kInfinity, 3}));
  EXPECT_EQ(where(is_nan(a), list({1}, i32), 0).dtype(), i32);
}

TEST(Logic, AMaskMultipliesAndPassesNoGradient) {
  const gr::Var x = list({-1, 2, 3});
  const gr::Var y = x * greater(x, 0) + floor(x);
  EXPECT_EQ(values(y), Values({-1, 4, 6}));
  EXPECT_EQ(values(grad(gr::sum(y), x)), Values({0, 1, 1}));
}

TEST(Logic, ProgramsFuseOnlyWhatComputesInFloats) {
  const gr::Var x = list({-1, 2, 3});
  const gr::Var n = list({0x1p24, -7, 5}, i32);
  const gr::Var mask = logical_not(logical_and(greater(x, 0), less(n + 1, 6)));
  const std::vector<gr::Var> outputs{(n + 1) * 3, mask, sin(where(mask, x, n) * 0) + max(n) * x};
  gr::Program program(outputs);
  program.run();
  EXPECT_EQ(program.output(0).values(), Values({0x3p24 + 3, -18, 18}));
  EXPECT_EQ(program.output(1).values(), Values({1, 0, 1}));
  EXPECT_EQ(program.output(2).values(), Values({-0x1p24, 0x2p24, 0x3p24}));
}

TEST(Logic, RejectsInvalidArguments) {
  EXPECT_TRUE(rejects("less a=2 b=3", {"do not broadcast"}));
  EXPECT_TRUE(rejects("less a=2 b=2 y=f32", {"y is f32, expected bool"}));
  EXPECT_TRUE(rejects("where condition=2 a=2 b=2", {"condition is f32, expected bool"}));
  EXPECT_TRUE(rejects("where condition=3:bool a=2 b=2", {"condition has shape [3]"}));
  EXPECT_TRUE(rejects("where_backward condition=2:bool dy=2 da=3", {"da has shape [3]"}));
  EXPECT_TRUE(rejects("gather x=2 indices=2:bool", {"indices is bool, expected an integer"}));
  EXPECT_TRUE(rejects("relu x=2:bool", {"x is bool"}));
}

TEST(Logic, AgreesWithTheReference) {
  for_all(40, [](Draw& draw) {
    gr::Shape shape = draw.dims(draw.between(1, 4), draw.one_in(12) ? 0 : 1, 4);
    shape[draw.between(0, shape.size() - 1)] = draw.channels();
    const auto operand = [&](gr::DType dtype) {
      gr::Shape own = shape;
      for (std::int64_t& extent : own) extent = draw.one_in(4) ? 1 : extent;
      return draw.spec(own, dtype);
    };
    const auto any_type = [&] { return draw.one_of({f32, f64, f16, bf16, i32, i64, u8, boolean}); };
    const std::string op =
        draw.one_of({"equal", "not_equal", "less", "less_equal", "greater", "greater_equal",
                     "logical_and", "logical_or", "logical_xor"});
    EXPECT_TRUE(agrees(draw.with_outputs({op, {operand(any_type()), operand(any_type())}}, f32)));
    const gr::Spec mask = operand(boolean);
    const gr::Spec a = operand(any_type());
    EXPECT_TRUE(agrees(draw.with_outputs({"where", {mask, a, operand(any_type())}}, draw.dtype())));
    const gr::Spec dy = draw.spec(shape, draw.dtype());
    EXPECT_TRUE(agrees(
        draw.with_outputs({"where_backward", {mask, dy}, {a.shape(), shape}}, draw.dtype())));
  });
}

}  // namespace
}  // namespace test::logic
