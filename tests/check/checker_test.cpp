// The checker must catch each kind of fault that it promises to.
#include <gradine/bench.h>

#include <cmath>

#include "support/testing.h"

namespace test {
namespace {

using gr::check::Case;
using Tensors = std::span<const gr::Tensor>;
using Spoiler = std::function<void(const gr::Tensor& x, const gr::Tensor& y)>;

/// What the checker says of a right `relu` that `spoil` follows.
std::string verdict(const Case& what, const Spoiler& spoil) {
  return gr::check::compare(what,
                            [&](Tensors in, Tensors out) {
                              gr::ops::relu(in[0], out[0]);
                              spoil(in[0], out[0]);
                            })
      .failure;
}

Spoiler sets(std::int64_t offset, float value) {
  return [=](const gr::Tensor&, const gr::Tensor& y) { y.mutable_data<float>()[offset] = value; };
}

Result says(const std::string& failure, std::string_view part) {
  if (failure.find(part) != std::string::npos) return testing::AssertionSuccess();
  return testing::AssertionFailure() << "the checker said '" << failure << "'";
}

TEST(Checker, CatchesEachKindOfFault) {
  const Spoiler nothing = [](const gr::Tensor&, const gr::Tensor&) {};
  const Spoiler input = [](const gr::Tensor& x, const gr::Tensor&) {
    *x.mutable_data<float>() = 9;
  };
  EXPECT_EQ(verdict("relu x=4x25", nothing), "");
  EXPECT_TRUE(says(verdict("relu x=4x25", sets(99, 9)), "at [3, 24] it is 9"));
  EXPECT_TRUE(says(verdict("relu x=4x25", sets(5, NAN)), "at [0, 5] it is nan"));
  EXPECT_TRUE(says(verdict("relu x=4x25", sets(100, 0)), "outside its elements"));
  EXPECT_TRUE(says(verdict("relu x=4x25", sets(-1, 0)), "outside its elements"));
  EXPECT_TRUE(says(verdict("relu x=50 y=@2", sets(1, 0)), "outside its elements"));
  EXPECT_TRUE(says(verdict("relu x=1x3x9:nCw4c", sets(3, 1)), "pad its blocks"));
  EXPECT_TRUE(says(verdict("relu x=4x25", input), "input x was written"));
  EXPECT_TRUE(says(verdict("relu x=4x25 y+=4x25", nothing), "y is off"));
  EXPECT_TRUE(
      says(gr::check::compare("relu x=9", [](Tensors, Tensors) {}).failure, "nan, expected"));
}

TEST(Checker, HoldsEachPrecisionToItsBoundAndShowsBias) {
  const auto grown = [](Tensors in, Tensors out) {
    gr::ops::reorder(in[0], out[0]);
    for (float& value : std::span(out[0].mutable_data<float>(), 1000)) value *= 1.00001F;
  };
  const gr::check::Report normal = gr::check::compare("reorder x=1000", grown);
  EXPECT_TRUE(passed(normal));
  EXPECT_NEAR(normal.error, 1e-5, 1e-6);
  EXPECT_NEAR(normal.bias, 0.8e-5, 1e-6);
  EXPECT_FALSE(gr::check::compare("reorder x=1000 precision=high", grown));
  EXPECT_FALSE(gr::check::compare("reorder x=1000 exact=true", grown));
}

TEST(Checker, MeasuresEachOutputAgainstItsOwnTerms) {
  const auto leaky = [](Tensors in, Tensors out) {
    gr::ops::matmul(in[0], in[1], out[0]);
    for (float& value : std::span(out[0].mutable_data<float>(), out[0].count())) value += 1e-7F;
  };
  const std::string product = "matmul a=40x30 b=30x20 ";
  EXPECT_TRUE(passed(gr::check::compare(product + "local=true", leaky)));
  for (const std::string data : {"a~sparse:0.05", "b~normal:0,1e-6"}) {
    const gr::check::Report report = gr::check::compare(product + data + " local=true", leaky);
    EXPECT_TRUE(says(report.failure, "own terms"));
    EXPECT_TRUE(Case(report.problem).local);
  }
  EXPECT_TRUE(passed(gr::check::compare(product + "a~sparse:0.05", leaky)));
}

TEST(Checker, WillNotCompareTheReferenceWithItself) {
  EXPECT_TRUE(says(gr::check::compare("relu x=9 impl=reference").failure, "reference itself"));
  const Case what("relu x=9");
  const gr::Plan plan(what.problem, {}, "reference");
  const auto disguised = [&](Tensors in, Tensors out) { plan.run(in, out); };
  EXPECT_TRUE(says(gr::check::compare(what, disguised).failure, "reference itself"));
}

TEST(Checker, WillNotPassOrTimeAProblemWithoutOutputs) {
  const Case what("batch_norm_backward x=2x4x5 dy=2x4x5 mean=4 inverse_deviation=4");
  EXPECT_TRUE(fails([&] { gr::check::compare_all(what); }, {"no output", "'dx=auto'"}));
  EXPECT_TRUE(fails([&] { gr::check::compare(what, [](Tensors, Tensors) {}); }, {"no output"}));
  EXPECT_TRUE(fails([&] { gr::check::time(what); }, {"no output"}));
}

TEST(Checker, TakesAGeneratorForEachInputAndReplays) {
  const auto inputs_of = [](const Case& what) {
    Values seen;
    gr::check::compare(what, [&](Tensors in, Tensors) {
      for (const gr::Tensor& x : in) std::ranges::copy(x.values(), std::back_inserter(seen));
    });
    return seen;
  };
  Case what("add a=40 b=40 a~uniform:5,6 draw=3");
  what.generators["b"] = gr::check::small_integers(2);
  const Values seen = inputs_of(what);
  EXPECT_EQ(std::ranges::count_if(seen, [](double v) { return v >= 5 && v <= 6; }), 40);
  EXPECT_EQ(std::ranges::count_if(seen, [](double v) { return v == std::round(v) && v <= 2; }), 40);
  EXPECT_EQ(what.to_string(), "add a=40 b=40 y=40 a~uniform:5,6 b~integers:2 draw=3");
  EXPECT_EQ(inputs_of(what.to_string()), seen);
  what.seed = 4;
  EXPECT_NE(inputs_of(what), seen);
}

TEST(Checker, CatchesAWrongGradient) {
  const std::vector points{random(gr::Spec({500}, gr::DType::f64))};
  EXPECT_TRUE(passed(gr::check::gradients([](const auto& x) { return x[0] + x[0]; }, points)));
  const auto halved = [](const auto& x) { return x[0] + gr::detach(x[0]); };
  EXPECT_TRUE(says(gr::check::gradients(halved, points).failure, "gradient of argument 0"));
}

TEST(ProblemString, DeducesOutputsAndPrintsAllOfThem) {
  EXPECT_EQ(
      Case("  conv\tw=4x3x3x3:f16 x=nhwc:1x3x8x8  padding=0,1/2,1 precision=high\r\n").to_string(),
      "conv x=1x3x8x8:nhwc w=4x3x3x3:f16 y=1x4x8x8:nhwc padding=0,1/2,1 precision=high");
}

TEST(ProblemString, NamesTheWordThatIsWrong) {
  EXPECT_TRUE(fails([] { Case(" "); }, {"empty"}));
  EXPECT_TRUE(rejects("relu x", {"'x'", "NAME=VALUE"}));
  EXPECT_TRUE(rejects("relu x=2xx3", {"'x=2xx3'", "integer"}));
  EXPECT_TRUE(rejects("relu x=2X3", {"'2X3' is not a shape such as 2x8x5x5"}));
  EXPECT_TRUE(rejects("relu x=2,3:f16", {"'2,3' is not a shape"}));
  EXPECT_TRUE(rejects("relu x=nhwc", {"needs a shape"}));
  EXPECT_TRUE(rejects("relu x=2 x=3", {"x is given twice"}));
  EXPECT_TRUE(rejects("relu x=2:f16:f32", {"type is given twice"}));
  EXPECT_TRUE(rejects("relu x=2 z=3", {"'z' is none of x, y"}));
  EXPECT_TRUE(rejects("relu x=2 z~normal", {"no input 'z'"}));
  EXPECT_TRUE(rejects("relu x=2 x~gauss", {"'gauss' is no generator"}));
  EXPECT_TRUE(rejects("sum x=2 keep_dims=yes", {"neither true nor false"}));
  EXPECT_TRUE(rejects("relu x=2 precision=low", {"high, normal, f16, bf16"}));
}

TEST(Bench, CountsTheWork) {
  const gr::check::Timing timing = gr::check::time("conv x=2x4x5x5 w=6x2x3x3 groups=2", {}, 0);
  EXPECT_EQ(timing.flops, 2 * (2 * 6 * 3 * 3) * (2 * 3 * 3));
  EXPECT_EQ(timing.bytes, 4 * (200 + 108 + 108));
  EXPECT_GT(timing.seconds, 0);
}

}  // namespace
}  // namespace test
