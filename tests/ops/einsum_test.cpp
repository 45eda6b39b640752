#include "support/property.h"

namespace test {
namespace {

gr::Var counting(const gr::Shape& shape) {
  return gr::parameter(tensor(shape, ramp(shape.product(), 1)));
}

TEST(Einsum, GivesTheKnownAnswers) {
  const gr::Var square = counting({2, 2});
  const gr::Var row = counting({2});
  EXPECT_EQ(values(gr::einsum("ii", {square})), Values({5}));
  EXPECT_EQ(values(gr::einsum("ii -> i", {square})), Values({1, 4}));
  EXPECT_EQ(values(gr::einsum("ji", {square})), Values({1, 3, 2, 4}));
  EXPECT_EQ(values(gr::einsum("aB", {square})), Values({1, 3, 2, 4}));
  EXPECT_EQ(values(gr::einsum("ij,jk", {square, square})), Values({7, 10, 15, 22}));
  EXPECT_EQ(values(gr::einsum("i,j", {row, row})), Values({1, 2, 2, 4}));
  EXPECT_EQ(values(gr::einsum("i,ij,j", {row, square, row})), Values({27}));
  EXPECT_EQ(values(gr::einsum("...i,...i", {square, row})), Values({5, 11}));
  EXPECT_EQ(values(gr::einsum("...i->i", {square})), Values({4, 6}));
  EXPECT_EQ(values(gr::einsum(",i", {gr::constant(3), row})), Values({3, 6}));
  EXPECT_EQ(values(gr::einsum("ij,j->i", {counting({2, 1}), row})), Values({3, 6}));
  EXPECT_EQ(values(gr::einsum("ij,j->i", {counting({2, 0}), counting({0})})), Values({0, 0}));
  EXPECT_EQ(values(gr::grad(gr::einsum("ii,i", {square, row}), square)), Values({1, 0, 0, 2}));
}

TEST(Einsum, TakesTheCheapProductFirst) {
  const gr::Spec tall({1000, 2});
  const gr::Problem problem{
      "einsum", {tall, tall, gr::Spec({1000})}, {}, gr::EinsumOptions{"ik,jk,j"}};
  EXPECT_LT(gr::Plan(problem).scratch_bytes(), 1000 * 1000U);
}

TEST(Einsum, RejectsInvalidArguments) {
  EXPECT_TRUE(rejects("einsum x=2 equation=i,j", {"for 2 operands, but there are 1"}));
  EXPECT_TRUE(rejects("einsum x=2x3 equation=i", {"x[0] has shape [2, 3]", "'i'"}));
  EXPECT_TRUE(rejects("einsum x=2 equation=i...j", {"x[0] has shape [2]"}));
  EXPECT_TRUE(rejects("einsum x=2x3 equation=i1", {"'i1', expected letters"}));
  EXPECT_TRUE(rejects("einsum x=2x3 equation=...i...", {"at most one '...'"}));
  EXPECT_TRUE(rejects("einsum x=2 equation=i->i->i", {"'i->i', expected letters"}));
  EXPECT_TRUE(rejects("einsum x=2x1 equation=ii", {"no diagonal along 'i'"}));
  EXPECT_TRUE(rejects("einsum x=2 x=3 equation=i,i", {"extent of 3 for 'i'", "has 2"}));
  EXPECT_TRUE(rejects("einsum x=2 x=3 equation=...,...", {"an axis of '...'"}));
  EXPECT_TRUE(rejects("einsum x=2 equation=i->j", {"'j', which no operand has"}));
  EXPECT_TRUE(rejects("einsum x=2 equation=i->ii", {"'i' twice"}));
  EXPECT_TRUE(rejects("einsum_backward dy=2 x=2 equation=i operand=1", {"operand is 1"}));
  EXPECT_TRUE(rejects("einsum_backward dy=3 x=2 equation=i", {"dy has shape [3]"}));
  const gr::Var five = gr::input({2, 2, 2, 2, 2});
  EXPECT_TRUE(
      fails<gr::Unsupported>([&] { gr::einsum("abcde,fghij", {five, five}); }, {"10 axes"}));
  EXPECT_TRUE(fails<gr::Unsupported>([&] { gr::einsum("", std::vector(33, five)); }, {"33"}));
}

TEST(Einsum, AgreesWithTheReference) {
  for_all(60, [](Draw& draw) {
    const gr::Dims extents = draw.dims(5, draw.one_in(10) ? 0 : 2, 4);
    const gr::DType dtype = draw.dtype();
    gr::Problem problem{"einsum"};
    std::string equation;
    for (std::int64_t left = draw.between(1, 4); left > 0; --left) {
      const std::int64_t broadcast = draw.between(0, 9);
      gr::Shape shape;
      for (const std::int64_t label : draw.dims(draw.between(0, 4), 0, 4)) {
        equation += static_cast<char>('a' + label);
        shape.push_back(label == broadcast ? 1 : extents[label]);
      }
      equation += left > 1 ? "," : "->";
      problem.inputs.push_back(draw.spec(shape, dtype));
    }
    for (const std::int64_t label : draw.permutation(5)) {
      const auto letter = static_cast<char>('a' + label);
      if (equation.find(letter) != std::string::npos && draw.one_in(2)) equation += letter;
    }
    problem.options = gr::EinsumOptions{equation};
    EXPECT_TRUE(agrees(draw.with_outputs(problem, dtype)));

    const gr::Spec dy = draw.spec(gr::Plan(problem).outputs()[0].shape(), dtype);
    problem.options =
        gr::EinsumBackwardOptions{equation, draw.between(0, std::ssize(problem.inputs) - 1)};
    problem.inputs.insert(problem.inputs.begin(), dy);
    problem.op += "_backward";
    EXPECT_TRUE(agrees(draw.with_outputs(problem, dtype)));
  });
}

}  // namespace
}  // namespace test
