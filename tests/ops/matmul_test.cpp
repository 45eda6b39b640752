#include "support/property.h"

namespace test {
namespace {

using gr::Spec;
namespace ops = gr::ops;

TEST(Matmul, KnownAnswers) {
  const gr::Tensor a = tensor({2, 3}, ramp(6, 1));
  EXPECT_TRUE(near(ops::matmul(a, tensor({3, 2}, ramp(6, 1))).values(), {22, 28, 49, 64}));
  EXPECT_TRUE(near(ops::matmul(a, tensor({3}, {1, 0, -1})).values(), {-2, -2}));
  EXPECT_TRUE(near(ops::matmul(tensor({2}, {1, 10}), a).values(), {41, 52, 63}));
  EXPECT_EQ(ops::matmul(tensor({2}, {1, 2}), tensor({2}, {3, 4})).shape(), gr::Shape());
  EXPECT_TRUE(near(ops::linear(a, a, tensor({2}, {100, 200})).values(), {114, 232, 132, 277}));
}

TEST(Matmul, IsExactOnSmallIntegersAcrossItsBlocks) {
  for (const std::string problem :
       {"matmul a=2x199x300 b=2x300x131", "linear x=7x13000 w=17x13000 bias=17",
        // Too many matrices to share out the depth, which takes two calls of the GEMM.
        "matmul a=40x1x4100 b=40x4100x2",
        "linear_backward x=9000x5 w=3x5 dy=9000x3 dx=auto dw=auto dbias=auto"}) {
    EXPECT_TRUE(agrees(problem + " precision=high ~integers exact=true"));
  }
}

/// Each operand lies along its lines or its depth, which the GEMM's driver reads in place or packs.
constexpr std::array<std::array<const char*, 3>, 12> kForms{{
    // Transposed, over few rows.
    {"7x1100", "1100x260:ba", ""},
    // Each task packs its B, or reads it in place.
    {"19x301", "301x230:ba", ""},
    {"19x302", "302x230:ba", ""},
    {"19x301", "301x230", ""},
    {"5x300", "300x224", ""},
    {"3x49x32", "3x32x49:acb", ""},
    {"3x49x49", "3x49x32", ""},
    {"19x301:ba", "301x22:ba", ""},
    // Gradients: over one block of depth, over several, and with split-K.
    {"21x33:ba", "33x340", ""},
    {"70x601:ba", "601x530", ""},
    {"9x9001:ba", "9001x5", " y+=9x5"},
    {"2x20x35:acb", "2x35x16", " y+=2x20x16"},
}};

std::string exact_product(const std::array<const char*, 3>& form, const std::string& type) {
  const auto [a, b, y] = form;
  return "matmul a=" + (a + type) + " b=" + (b + type) + y + " ~integers exact=true";
}

TEST(Matmul, IsExactInEveryFormOfItsOperands) {
  for (const auto& form : kForms) EXPECT_TRUE(agrees(exact_product(form, "")));
}

TEST(PairsMatmul, IsExactInEveryFormOfItsOperands) {
  for (const auto& form : kForms) {
    EXPECT_TRUE(
        passed(gr::check::compare(exact_product(form, ":bf16") + " impl=pairs", {.threads = 7})));
  }
}

TEST(Matmul, TakesEmptyOperands) {
  EXPECT_TRUE(near(
      ops::linear(random(Spec({2, 0})), random(Spec({1, 0})), tensor({1}, {5})).values(), {5, 5}));
  EXPECT_TRUE(agrees("linear_backward x=0x4 w=3x4 dy=0x3 dx=auto dw=auto dbias=auto"));
  EXPECT_TRUE(agrees("matmul_backward a=1x2x3 b=0x3x4 dy=0x2x4 da=auto db=auto"));
}

TEST(Matmul, LinearsGradientsAreADecompositionOnEveryDevice) {
  for (const std::string problem :
       {"linear_backward x=2x3x5:cab w=7x5 dy=2x3x7:bca dx+=2x3x5:acb dw=auto dbias+=7",
        "linear_backward x=5 w=7x5 dy=7 dx=auto dw+=7x5:ba",
        "linear_backward x=3x5:f16 w=7x5 dy=3x7:bf16 dbias=auto",
        // One f64 tensor makes the arithmetic of every part f64.
        "linear_backward x=3x5 w=7x5:f64 dy=3x7 dw=auto dbias=auto"}) {
    EXPECT_TRUE(agrees(problem));
    const gr::Context context{.device = device()};
    EXPECT_TRUE(gr::implementations(gr::check::Case(problem).problem, context)[0].name.starts_with(
        "decomposed"));
  }
}

TEST(Matmul, RejectsShapesThatDoNotMeet) {
  EXPECT_TRUE(rejects("matmul a=2x3 b=4x5", {"3 columns", "4 rows"}));
  EXPECT_TRUE(rejects("matmul a=2x2x3 b=3x3x5", {"do not broadcast"}));
  EXPECT_TRUE(rejects("matmul a=scalar b=3", {"scalar"}));
  EXPECT_TRUE(rejects("matmul_backward a=2x3 b=3x5 dy=2x4 da=auto", {"dy has shape [2, 4]"}));
  EXPECT_TRUE(rejects("linear x=2x3 w=4x5", {"takes 5 features"}));
  EXPECT_TRUE(rejects("linear x=2x3 w=3", {"w has shape [3]", "2 axes"}));
  EXPECT_TRUE(rejects("linear x=2x3 w=4x3 bias=3", {"bias has shape [3], expected [4]"}));
}

TEST(Matmul, Properties) {
  for_all(40, [](Draw& draw) {
    const gr::DType dtype = draw.dtype();
    const auto in = [&](const gr::Shape& shape) { return draw.spec(shape, dtype); };
    const gr::Dims batch = draw.dims(static_cast<int>(draw.between(0, 2)), 1, 3);
    const std::int64_t depth = draw.channels();
    const auto operand = [&](std::int64_t rows, std::int64_t columns) {
      if (draw.one_in(6)) return gr::Shape{depth};
      gr::Shape shape;
      for (auto axis = draw.between(0, batch.size()); axis < batch.size(); ++axis) {
        shape.push_back(draw.one_in(3) ? 1 : batch[axis]);
      }
      shape.push_back(rows);
      shape.push_back(columns);
      return shape;
    };
    const auto check = [&](const gr::Problem& problem) {
      EXPECT_TRUE(agrees(draw.with_outputs(problem, dtype)));
      return gr::Plan(problem).outputs()[0].shape();
    };
    const gr::Shape a = operand(draw.channels(), depth);
    const gr::Shape b = operand(depth, draw.channels());
    const gr::Shape y = check({"matmul", {in(a), in(b)}});
    check({"matmul_backward", {in(a), in(b), in(y)}, {a, b}});
    const gr::Shape w{draw.channels(), depth};
    const gr::Shape features = check({"linear", {in(a), in(w), in({w[0]})}});
    check({"linear_backward", {in(a), in(w), in(features)}, {a, w, gr::make()}});

    const gr::Var right = gr::constant(random(in(b)));
    EXPECT_TRUE(is_adjoint([&](const gr::Var& x) { return gr::matmul(x, right); }, in(a)));
  });
}

TEST(Linear, AgreesOverFewRowsAndLargeWeights) {
  EXPECT_TRUE(agrees("linear x=5x1030 w=259x1030 bias=259"));
  EXPECT_TRUE(agrees("linear_backward x=5x200 w=170x200 dy=5x170 dx=auto dw+=170x200 dbias=auto"));
}

TEST(Linear, AgreesOverManyRows) {
  EXPECT_TRUE(agrees("linear x=3x100x37 w=21x37 bias=21"));
  EXPECT_TRUE(agrees("linear x=300x1:bf16 w=1x1 y+=300x1:ba"));
  EXPECT_TRUE(
      agrees("linear_backward x=3x100x37 w=21x37:ba dy=3x100x21 dx=auto dw+=21x37 dbias=auto"));
  EXPECT_TRUE(agrees("matmul_backward a=300x9:f64 b=9x24 dy=300x24 da=auto db=9x24:ba"));
  // Only a is f64, and da's product does not read it.
  EXPECT_TRUE(agrees("matmul_backward a=300x9:f64 b=9x24 dy=300x24 da=300x9:f32"));
}

TEST(Linear, AgreesInBf16OverEvenAndOddCounts) {
  for (const std::string problem :
       {"linear x=300x37:bf16 w=21x37:bf16 bias=21",
        "linear x=301x38:bf16 w=70x38 bias=70 precision=bf16",
        "linear_backward x=300x37:bf16 w=21x37:bf16 dy=300x21:bf16 dx=auto dw+=21x37 dbias=auto",
        "linear_backward x=301x38:bf16 w=70x38 dy=301x70:bf16 dx=auto dw=auto precision=bf16",
        "matmul a=37x300:ba:bf16 b=300x21:bf16"}) {
    EXPECT_TRUE(agrees(problem));
  }
}

}  // namespace
}  // namespace test
