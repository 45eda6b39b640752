// Integer arithmetic and reductions. The reference is exact only up to 2⁵³, so the ends of i64 have
// known answers.
#include <gradine/schema.h>

#include "support/property.h"

namespace test::integer {
namespace {

using enum gr::DType;
using Integers = std::vector<std::int64_t>;

constexpr std::int64_t kMost = std::numeric_limits<std::int64_t>::max();
constexpr std::int64_t kLeast = std::numeric_limits<std::int64_t>::min();

gr::Var list(const Integers& numbers, gr::DType dtype = i64) {
  return cast(gr::constant(gr::Tensor::wrap(numbers.data(), {std::ssize(numbers)})), dtype);
}

Integers read(const gr::Var& var) {
  const std::span<const std::int64_t> all = var.read<std::int64_t>();
  return {all.begin(), all.end()};
}

TEST(Integer, IsExactAtTheEndsOfItsRange) {
  const gr::Var x = list({kMost - 1, kLeast + 1, kMost});
  EXPECT_EQ(read(x - 1), Integers({kMost - 2, kLeast, kMost - 1}));
  EXPECT_EQ(read(less(x, list({kMost}))), Integers({1, 1, 0}));
  EXPECT_EQ(read(where(greater(x, 0), x, 7)), Integers({kMost - 1, 7, kMost}));
  EXPECT_EQ(read(floor(clip(x, {.min = -3}))), Integers({kMost - 1, -3, kMost}));
  EXPECT_EQ(read(pow(list({3}), 39)), Integers{4052555153018976267});
  EXPECT_EQ(read(gr::sum(x)), Integers{kMost - 1});
  EXPECT_EQ(read(cumsum(x)), Integers({kMost - 1, -1, kMost - 1}));
  EXPECT_EQ(read(max(x)), Integers{kMost});
  EXPECT_EQ(read(min(x - 1)), Integers{kLeast});
  EXPECT_EQ(read(argmax(x)), Integers{2});
  EXPECT_EQ(read(sort(x, {.descending = true}).values), Integers({kMost, kMost - 1, kLeast + 1}));
}

TEST(Integer, WrapsAroundOnOverflow) {
  const gr::Var ends = list({kMost, kLeast});
  EXPECT_EQ(read(ends + 1), Integers({kLeast, kLeast + 1}));
  EXPECT_EQ(read(ends * 2), Integers({-2, 0}));
  EXPECT_EQ(read(-ends), Integers({kLeast + 1, kLeast}));
  EXPECT_EQ(read(abs(ends)), Integers({kMost, kLeast}));
  EXPECT_EQ(read(floor_divide(ends, -1)), Integers({kLeast + 1, kLeast}));
  EXPECT_EQ(read(remainder(ends, -1)), Integers({0, 0}));
  EXPECT_EQ(read(gr::sum(list({kMost, 1}))), Integers{kLeast});
  EXPECT_EQ(read(list({2147483647}, i32) + 1), Integers{-2147483648});
  EXPECT_EQ(read(list({0, 200}, u8) * 2 - 1), Integers({255, 143}));
}

TEST(Integer, DividesAsPythonAndGivesZeroForZero) {
  const gr::Var a = list({7, -7, 7, -7, 7, 0});
  const gr::Var b = list({2, 2, -2, -2, 0, 0});
  EXPECT_EQ(read(floor_divide(a, b)), Integers({3, -4, -4, 3, 0, 0}));
  EXPECT_EQ(read(remainder(a, b)), Integers({1, 1, -1, -1, 0, 0}));
  EXPECT_EQ(read(fmod(a, b)), Integers({1, -1, 1, -1, 0, 0}));
  EXPECT_TRUE(near(values(a / b), {3.5, -3.5, -3.5, 3.5, kInfinity, kNan}));
  EXPECT_EQ(read(pow(list({2, 1, -1, -1, 0}), list({-1, -3, -3, -2, -1}))),
            Integers({0, 1, -1, 1, 0}));
}

TEST(Integer, PromotesAsPyTorch) {
  const auto result = [](const std::string& problem) {
    return gr::infer_outputs(gr::check::Case(problem).problem,
                             {.precision = gr::Precision::high})[0]
        .dtype();
  };
  EXPECT_EQ(result("add a=2:u8 b=2:i32"), i32);
  EXPECT_EQ(result("add a=2:i32 b=scalar:i64"), i32);
  EXPECT_EQ(result("add a=2:bool b=scalar:i64"), i64);
  EXPECT_EQ(result("add a=2:i64 b=2:f16"), f16);
  EXPECT_EQ(result("mul a=2:bool b=2:bool"), boolean);
  EXPECT_EQ(result("div a=2:i64 b=2:i64"), f32);
  EXPECT_EQ(result("sum x=2:u8"), i64);
  EXPECT_EQ(result("mean x=2:bool"), f32);
  EXPECT_EQ(result("max x=2:u8"), u8);
  EXPECT_EQ((gr::constant(1, i32) + 2).dtype(), i32);
  EXPECT_EQ((list({1}, i32) * 0.5).dtype(), f32);
  const gr::Scope scope({.precision = gr::Precision::bf16});
  EXPECT_EQ(read(gr::sum(list({1000, 1}, i32) + 1)), Integers{1003});
}

TEST(Integer, RejectsInvalidArguments) {
  EXPECT_TRUE(rejects("sub a=2:bool b=2:bool", {"only booleans"}));
  EXPECT_TRUE(rejects("neg x=2:bool", {"only booleans"}));
  EXPECT_TRUE(rejects("add a=2 b=2:i32 y=i32", {"y is i32, expected f32"}));
  EXPECT_TRUE(rejects("sum x=2 y=i64", {"y is i64, expected f32"}));
  EXPECT_TRUE(rejects("clip x=2:i32 min=0.5", {"min is 0.5", "whole numbers"}));
}

TEST(Integer, ReducesLinesOfSeveralChunks) {
  for (const std::string op : {"sum", "max", "min"}) {
    EXPECT_TRUE(agrees(op + " x=2x4200x2:i32 axes=1 x~integers:1000000"));
  }
}

TEST(Integer, AgreesWithTheReference) {
  for_all(60, [](Draw& draw) {
    gr::Shape shape = draw.dims(draw.between(1, 4), 1, 4);
    shape[draw.between(0, shape.size() - 1)] = draw.channels();
    const gr::Spec a = draw.spec(shape, draw.one_of({i32, i64, u8}));
    const gr::Spec b = draw.spec(draw.one_in(2) ? shape : gr::Shape{shape.back()},
                                 draw.one_of({i32, i64, u8, boolean}));
    const auto check = [&](const gr::Problem& problem) {
      gr::check::Case what = draw.with_outputs(problem, f32);
      for (const gr::Port& port : gr::schema_of(problem.op).inputs) {
        what.generators[std::string(port.name)] =
            gr::check::small_integers(draw.one_of({2, 99999}));
      }
      EXPECT_TRUE(agrees(what));
    };
    check({draw.one_of(
               {"add", "sub", "mul", "floor_divide", "remainder", "fmod", "maximum", "minimum"}),
           {a, b}});
    check({draw.one_of({"neg", "abs", "round"}), {a}});
    const gr::ReduceOptions options{
        .axes = draw.one_in(3) ? gr::Ints() : draw.between(0, b.rank() - 1),
        .keep_dims = draw.one_in(2)};
    check({draw.one_of({"sum", "max", "min", "any", "all"}), {b}, {}, options});
  });
}

}  // namespace
}  // namespace test::integer
