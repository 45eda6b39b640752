// The compiler finds attention that a graph spells out, and reads through the copies around it.
#include "support/programs.h"

namespace test {
namespace {

using gr::Program;
using gr::Var;

std::int64_t count_of(const Program& program, const std::string& op) {
  return std::ranges::count(operators_of(program), op);
}

Var swapped(const Var& x) {
  const int rank = x.spec().rank();
  gr::Dims order;
  for (int axis = 0; axis < rank; ++axis)
    order.push_back(axis < rank - 2 ? axis : 2 * rank - 3 - axis);
  return gr::permute(x, order);
}

Var penalty(const Var& y) { return gr::sum(gr::tanh(y)); }

/// Both passes agree with the expressions, and are fused or not as expected.
Result compiles(const Var& y, const std::vector<Var>& parameters, bool is_fused = true) {
  for (const std::vector<Var>& outputs : {std::vector{y}, with_gradients(penalty(y), parameters)}) {
    const Program program(outputs);
    if (Result result = agrees_with_reading(program, outputs); !result) return result;
    if ((count_of(program, "softmax") == 0) != is_fused) {
      return testing::AssertionFailure() << testing::PrintToString(operators_of(program));
    }
  }
  return testing::AssertionSuccess();
}

struct Heads {
  Var q = drawn({6, 2, 5, 4}, 1);
  Var k = drawn({6, 2, 7, 4}, 2);
  Var v = drawn({6, 2, 7, 3}, 3);
  Var bias = drawn({2, 5, 7}, 4);

  Var products() const { return gr::matmul(q, swapped(k)); }
  Var attend(const Var& scores) const { return gr::matmul(gr::softmax(scores), v); }
};

TEST(AttentionFusion, TakesFactorsAndTerms) {
  const Heads h;
  const Var whole = drawn({6, 2, 5, 7}, 5);
  const Var keys = drawn({6, 1, 1, 7}, 6);
  for (const Var& scores :
       {h.products(), h.products() / 3, 0.5 * h.products() + h.bias, whole + h.products(),
        gr::matmul(h.q * 0.3, swapped(h.k) / 2) + h.bias + keys,
        h.products() * -2 + keys + whole + h.bias}) {
    EXPECT_TRUE(compiles(h.attend(scores), {h.q, h.k, h.v, h.bias, whole, keys}));
  }
}

TEST(AttentionFusion, WritesItsGradientsIntoThatOfOneProjection) {
  const Var x = drawn({3, 5, 6}, 1);
  const Var w = drawn({24, 6}, 2);
  const Var heads = gr::permute(gr::reshape(gr::linear(x, w), {3, 5, 3, 2, 4}), {2, 0, 3, 1, 4});
  const std::vector<Var> parts = gr::split(heads, {.axis = 0, .sizes = {1, 1, 1}});
  const Var y = gr::scaled_dot_product_attention(parts[0], parts[1], parts[2]);
  const std::vector<Var> outputs = with_gradients(penalty(y), {x, w});
  const Program program(outputs);
  EXPECT_TRUE(agrees_with_reading(program, outputs));
  EXPECT_EQ(count_of(program, "concat"), 0) << testing::PrintToString(operators_of(program));
}

TEST(AttentionFusion, TakesAMaskByWhere) {
  const Heads h;
  const Var seen = gr::greater(drawn({6, 1, 1, 7}, 5), -0.5);
  const Var hidden = gr::constant(-kInfinity);
  for (const Var& scores : {gr::where(seen, h.products() / 2, hidden),
                            gr::where(gr::logical_not(seen), hidden, h.products() + h.bias)}) {
    EXPECT_TRUE(compiles(h.attend(scores), {h.q, h.k, h.v, h.bias}));
  }
  EXPECT_TRUE(compiles(h.attend(gr::where(seen, h.products(), -3)), {h.q}, false));
}

TEST(AttentionFusion, TakesOperandsThatHeadsShare) {
  Heads shared_keys;
  shared_keys.k = drawn({6, 1, 7, 4}, 2);
  shared_keys.v = drawn({7, 3}, 3);
  Heads shared_queries;
  shared_queries.q = drawn({2, 5, 4}, 1);
  for (const Heads& h : {shared_keys, shared_queries}) {
    EXPECT_TRUE(compiles(h.attend(h.products() + h.bias), {h.q, h.k, h.v, h.bias}));
  }
}

TEST(AttentionFusion, GivesAnySubsetOfTheGradients) {
  const Heads h;
  const Var y = h.attend(gr::matmul(h.q * 0.3, swapped(h.k) * 0.7) / 2 + h.bias);
  for (const Var& x : {h.q, h.k, h.v, h.bias}) EXPECT_TRUE(compiles(y, {x}));
}

TEST(AttentionFusion, FollowsScoresThroughReshapesOfTheirLeadingAxes) {
  const Heads h;
  const Var mask = drawn({1, 3, 1, 5, 7}, 5);
  const Var windows = gr::reshape(h.products() + h.bias, {2, 3, 2, 5, 7}) + mask;
  EXPECT_TRUE(
      compiles(h.attend(gr::reshape(windows, {6, 2, 5, 7})), {h.q, h.k, h.v, h.bias, mask}));
  const Var regrouped = gr::reshape(h.products(), {4, 3, 5, 7}) + drawn({3, 1, 7}, 6);
  EXPECT_TRUE(compiles(h.attend(gr::reshape(regrouped, {6, 2, 5, 7})), {h.q, h.k}, false));
}

TEST(AttentionFusion, StaysRightWhereItsPartsHaveOtherUses) {
  const Heads h;
  const Var scaled = h.q * 0.3;
  const Var scores = gr::matmul(scaled, swapped(h.k));
  EXPECT_TRUE(compiles(h.attend(scores) + gr::sum(scaled * scaled), {h.q, h.k}));
  const Var gain = drawn({1}, 7);
  EXPECT_TRUE(compiles(h.attend(gr::matmul(h.q * gain, swapped(h.k))), {h.q, gain}));

  const Var y = h.attend(scores);
  const Var slope = gr::grad(penalty(y), h.q);
  for (const Var& other :
       {gr::softmax(scores), gr::grad(penalty(y), scores), gr::grad(penalty(y), scaled),
        gr::grad(penalty(slope), h.k), gr::grad(penalty(y) + penalty(scores), h.k)}) {
    EXPECT_TRUE(agrees_with_reading(Program({y, slope, other}), {y, slope, other}));
  }
}

TEST(AttentionFusion, LeavesWhatIsNoAttention) {
  const Heads h;
  EXPECT_TRUE(compiles(gr::matmul(gr::softmax(h.products(), {.axis = 2}), h.v), {h.q}, false));
  EXPECT_TRUE(compiles(h.attend((h.products() + h.bias) * 2), {h.q, h.bias}, false));
  EXPECT_TRUE(compiles(h.attend(h.products() * drawn({1}, 5)), {h.q}, false));
  EXPECT_TRUE(compiles(h.attend(2 / gr::matmul(h.q * h.q, swapped(h.k * h.k))), {h.q}, false));
}

TEST(AttentionFusion, ReadsAndWritesTheHeadsInPlace) {
  const Var x = gr::input({2, 5, 8}, gr::DType::f64);
  const std::vector<Var> weights{drawn({36, 8}, 1), drawn({4, 12}, 2)};
  const Var qkv =
      gr::permute(gr::reshape(gr::linear(x, weights[0]), {-1, 5, 3, 3, 4}), {2, 0, 3, 1, 4});
  const auto part = [&](std::int64_t i) {
    return gr::reshape(gr::slice(qkv, {.begin = i, .end = i + 1}), {-1, 3, 5, 4});
  };
  // PyTorch's exporter transposes the keys with their leading axes merged.
  const Var k = gr::reshape(swapped(gr::reshape(part(1), {-1, 5, 4})), {-1, 3, 4, 5});
  const Var heads = gr::matmul(gr::softmax(gr::matmul(part(0) * 0.7, k * 0.7)), part(2));
  const Var y = gr::linear(gr::reshape(gr::permute(heads, {0, 2, 1, 3}), {-1, 5, 12}), weights[1]);

  const Program forward({y});
  const std::vector<Var> outputs = with_gradients(penalty(y), weights);
  const Program both(outputs);
  for (const std::int64_t batch : {2, 1, 3}) {
    x.bind(drawn({batch, 5, 8}, 3).storage());
    EXPECT_TRUE(agrees_with_reading(forward, {y}));
    EXPECT_TRUE(agrees_with_reading(both, outputs));
    EXPECT_EQ(operators_of(forward), (Names{"linear", "scaled_dot_product_attention", "linear"}));
    EXPECT_EQ(count_of(both, "scaled_dot_product_attention_backward"), 1);
    EXPECT_EQ(count_of(both, "slice"), 0);
  }
}

TEST(CopiesInPrograms, AreReadThroughWhereStridesCanSayIt) {
  const Var x = gr::exp(drawn({4, 6, 10}, 1));
  const Var inner = gr::slice(x, {.axes = {1, 2}, .begin = {1, 2}, .end = {5, 8}});
  const Var joined =
      gr::concat({gr::slice(inner, {.axes = 2, .step = 2}),
                  gr::permute(gr::slice(inner, {.axes = 2, .begin = 3}), {1, 0, 2})});
  const Program program({joined});
  EXPECT_TRUE(agrees_with_reading(program, {joined}));
  EXPECT_EQ(operators_of(program), (Names{"exp", "concat"}));

  // Rows of 8 do not lie at one stride in rows of 6, and nor do reversed ones at a positive stride.
  for (const Var& y : {gr::slice(gr::reshape(inner, {12, 8}), {.axes = 1, .begin = 1}),
                       gr::slice(gr::slice(x, {.axes = 2, .step = -1}), {.axes = 2, .begin = 3}),
                       gr::tanh(gr::reshape(gr::slice(x, {.begin = 2}), {12, 10}))}) {
    EXPECT_TRUE(agrees_with_reading(Program({y}), {y}));
  }
}

}  // namespace
}  // namespace test
