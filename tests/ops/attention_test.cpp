#include <cmath>

#include "support/property.h"

namespace test {
namespace {

using gr::DType;
using gr::Spec;

constexpr const char* kForward = "scaled_dot_product_attention ";
constexpr const char* kBackward = "scaled_dot_product_attention_backward ";

/// One feature, so that the scores of a query of 1 are the keys.
Values attend(const Values& keys, const Values& all_values, const gr::Tensor& mask = {},
              const gr::AttentionOptions& options = {}) {
  return gr::ops::scaled_dot_product_attention(tensor({2, 1}, {1, 1}), tensor({3, 1}, keys),
                                               tensor({3, 1}, all_values), mask, {}, options)
      .values();
}

TEST(Attention, KnownAnswers) {
  const Values keys{0, std::log(3), std::log(4)};
  const Values v{8, 16, 32};
  EXPECT_TRUE(near(attend(keys, v), {23, 23}, 1e-5));
  EXPECT_TRUE(near(attend(keys, v, {}, {.is_causal = true}), {8, 14}, 1e-5));
  EXPECT_TRUE(near(attend(keys, v, {}, {.scale = 2}), {664.0 / 26, 664.0 / 26}, 1e-5));
  EXPECT_TRUE(near(attend(keys, v, tensor({3}, {std::log(9), 0, 0})), {15.5, 15.5}, 1e-5));
  const gr::Tensor seen = tensor({2, 3}, {1, 1, 0, 0, 0, 1}, {}, DType::boolean);
  EXPECT_TRUE(near(attend(keys, v, seen), {14, 32}, 1e-5));
}

TEST(Attention, HugeScoresDoNotOverflowAndANanStaysOne) {
  EXPECT_TRUE(near(attend({1e30, -1e30, 1e30}, {2, 100, 4}), {3, 3}));
  EXPECT_TRUE(std::isnan(attend({0, kNan, 1}, {1, 2, 3})[0]));
  EXPECT_TRUE(std::isnan(attend({-kInfinity, kNan, -kInfinity}, {1, 2, 3})[0]));
}

TEST(Attention, AQueryThatSeesNoKeyGivesZerosAndNoGradient) {
  const gr::Var q = gr::parameter(random(Spec({2, 4}), 1));
  const gr::Var k = gr::parameter(random(Spec({3, 4}), 2));
  const gr::Var v = gr::parameter(tensor({3, 1}, {5, 6, 7}));
  const gr::Var mask = gr::parameter(
      tensor({2, 3}, {-kInfinity, -kInfinity, -kInfinity, -kInfinity, 0, -kInfinity}));
  const gr::Var y = gr::scaled_dot_product_attention(q, k, v, mask);
  EXPECT_TRUE(near(values(y), {0, 6}));
  const std::vector<gr::Var> gradients = gr::grad(gr::sum(y), {q, k, v, mask});
  EXPECT_TRUE(near(values(gradients[0]), Values(8)));
  EXPECT_TRUE(near(values(gradients[1]), Values(12)));
  EXPECT_TRUE(near(values(gradients[2]), {0, 1, 0}));
  EXPECT_TRUE(near(values(gradients[3]), Values(6)));
}

/// A mask of the lowest number hides all keys equally, so their weights are a third each.
TEST(Attention, KeepsItsGradientUnderAHugeFiniteMask) {
  const gr::Var x = gr::constant(random(Spec({3, 4})));
  const gr::Var v = gr::parameter(random(Spec({3, 1})));
  const gr::Var y =
      gr::scaled_dot_product_attention(x, x, v, gr::constant(filled(Spec({3}), -3e38)));
  EXPECT_TRUE(near(values(gr::grad(gr::sum(y), v)), {1, 1, 1}, 1e-6));
}

TEST(Attention, AgreesAcrossBlocksPartsAndShares) {
  const std::string all = " dq=auto dk=auto dv=auto";
  for (const std::string& problem : {
           kForward + std::string("q=1x530x3 k=1x70x3 v=1x70x2 mask=530x70 is_causal=true"),
           kForward +
               std::string("q=2x5x4 k=2x1100x4 v=2x1100x16 mask=2x1x1100:bool mask~integers:1"),
           kBackward + std::string("q=530x3 k=19x3 v=19x2 mask=19 dy=530x2 dmask=auto") + all,
           kBackward + std::string("q=520x2 k=9x2 v=9x2 mask=520x9 dy=520x2 dmask=auto") + all,
           kBackward + std::string("q=220x2 k=230x2 v=230x2 dy=220x2 is_causal=true") + all,
           kBackward +
               std::string("q=70x2x3x4 k=70x2x5x4 v=2x5x4 mask=2x3x5 dy=70x2x3x4 dmask+=2x3x5") +
               all,
           kBackward + std::string("q=2x3x4 k=2x5x4 v=2x5x4 mask=2x3x5 dy=2x3x4 dv=auto"),
           kBackward + std::string("q=2x3x4 k=2x5x4 v=2x5x4 mask=2x3x5 dy=2x3x4 dmask=auto"),
       }) {
    EXPECT_TRUE(agrees(problem));
  }
}

TEST(Attention, TakesEmptyProblems) {
  EXPECT_TRUE(agrees(kForward + std::string("q=2x3x4 k=2x0x4 v=2x0x5")));
  EXPECT_TRUE(agrees(kForward + std::string("q=0x3x4 k=1x2x4 v=1x2x5")));
  EXPECT_TRUE(
      agrees(kBackward + std::string("q=0x4 k=2x4 v=2x5 mask=2 dy=0x5 dk=auto dmask=auto")));
}

TEST(Attention, RejectsWhatDoesNotFit) {
  const std::string op = kForward;
  EXPECT_TRUE(rejects(op + "q=4 k=2x4 v=2x4", {"q has shape [4]", "2 to 7 axes"}));
  EXPECT_TRUE(rejects(op + "q=3x4 k=2x5 v=2x4", {"expected equal last axes"}));
  EXPECT_TRUE(rejects(op + "q=3x4 k=2x4 v=3x4", {"a value for each key"}));
  EXPECT_TRUE(rejects(op + "q=3x0 k=2x0 v=2x4", {"expected some features"}));
  EXPECT_TRUE(rejects(op + "q=2x3x4 k=3x2x4 v=2x4", {"do not broadcast"}));
  EXPECT_TRUE(rejects(op + "q=3x4 k=2x4 v=2x4 mask=2x3", {"mask has shape [2, 3]", "[3, 2]"}));
  EXPECT_TRUE(rejects(op + "q=3x4 k=2x4 v=2x4 mask=2:u8", {"mask is u8"}));
  EXPECT_TRUE(rejects(op + "q=3x4 k=2x4 v=2x4 scale=inf", {"scale is inf"}));
  EXPECT_TRUE(rejects(kBackward + std::string("q=3x4 k=2x4 v=2x4 mask=2:bool dy=3x4 dmask=auto"),
                      {"dmask"}));
}

TEST(Attention, NeedsMemoryLinearInTheTokens) {
  const auto scratch = [](std::int64_t tokens) {
    const Spec x({2, tokens, 16}, DType::f32, {}, device());
    const Spec padding({2, tokens, tokens}, DType::boolean, gr::Layout::strided({tokens, 0, 1}),
                       device());
    const gr::Problem problem{"scaled_dot_product_attention_backward",
                              {x, x, x, padding, x},
                              {gr::make(), gr::make(), gr::make()},
                              gr::AttentionOptions{.is_causal = true}};
    return gr::Plan(problem, {.threads = 2}).scratch_bytes();
  };
  EXPECT_LE(scratch(16384), 4.1 * scratch(4096));
}

TEST(Attention, Properties) {
  for_all(25, [](Draw& draw) {
    const DType dtype = draw.dtype();
    const gr::Dims batch = draw.dims(static_cast<int>(draw.between(0, 2)), 1, 3);
    const auto stack = [&](std::int64_t rows, std::int64_t columns, bool may_stretch) {
      gr::Shape shape;
      for (const std::int64_t extent : batch)
        shape.push_back(may_stretch && draw.one_in(3) ? 1 : extent);
      shape.push_back(rows);
      shape.push_back(columns);
      return draw.spec(shape, dtype);
    };
    const std::int64_t queries = draw.between(2, 20);
    const std::int64_t keys = draw.between(2, 70);
    const std::int64_t key_size = draw.channels();
    const std::int64_t value_size = draw.channels();
    std::vector inputs{stack(queries, key_size, false), stack(keys, key_size, true),
                       stack(keys, value_size, true),
                       draw.one_in(3) ? Spec() : stack(draw.one_in(3) ? 1 : queries, keys, true)};
    const gr::AttentionOptions options{.is_causal = draw.one_in(3)};
    EXPECT_TRUE(
        agrees(draw.with_outputs({"scaled_dot_product_attention", inputs, {}, options}, dtype)));
    const std::vector<gr::Output> gradients{gr::make(), gr::make(), gr::make(),
                                            inputs[3] ? gr::make() : gr::Output()};
    inputs.push_back(stack(queries, value_size, false));
    EXPECT_TRUE(agrees(draw.with_outputs(
        {"scaled_dot_product_attention_backward", inputs, gradients, options}, dtype)));
  });
}

}  // namespace
}  // namespace test
