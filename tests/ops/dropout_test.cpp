#include <algorithm>
#include <cmath>
#include <numeric>

#include "support/property.h"

namespace test {
namespace {

gr::Tensor state_of(double seed, double counter) {
  return tensor({2}, {seed, counter}, {}, gr::DType::i64);
}

gr::Tensor seeded(std::uint64_t seed) {
  const gr::Tensor state = gr::dropout_state(seed);
  return gr::ops::reorder(state, on_device(state));
}

Values dropped_ones(const gr::Spec& spec, const gr::Tensor& state, double probability = 0.5) {
  return gr::ops::dropout(filled(spec, 1), state, {}, {}, {probability}).y.values();
}

TEST(Dropout, TheMaskOfAStateIsFixed) {
  EXPECT_TRUE(near(dropped_ones(gr::Spec({16}), state_of(42, 3)),
                   {2, 0, 2, 2, 2, 0, 2, 0, 0, 2, 0, 2, 2, 2, 0, 2}));
}

TEST(Dropout, TheMaskDependsOnLogicalPositionsAlone) {
  const gr::Tensor state = seeded(1);
  const Values expected = dropped_ones(gr::Spec({630}), state);
  for (const char* const layout : {"nchw", "nhwc", "nChw8c", "whcn"}) {
    for (const gr::DType dtype : {gr::DType::f32, gr::DType::f64, gr::DType::bf16}) {
      EXPECT_TRUE(near(dropped_ones(gr::Spec({2, 9, 5, 7}, dtype, layout), state), expected));
    }
  }
}

// A mean of n products of independent masks has a deviation of sqrt(3 / n) at probability 1/2.
TEST(Dropout, MasksAreUnbiasedAndUncorrelated) {
  constexpr std::int64_t kCount = 40000;
  const gr::Spec spec({kCount + 1024});
  const Values mask = dropped_ones(spec, state_of(0, 0));
  const auto expect_independent = [&](const Values& other, int lag) {
    const double sum =
        std::inner_product(mask.begin(), mask.begin() + kCount, other.begin() + lag, 0.0);
    EXPECT_NEAR(sum / kCount, 1, 4 * std::sqrt(3.0 / kCount)) << "at a lag of " << lag;
  };
  for (const int lag : {1, 2, 7, 256, 1024}) expect_independent(mask, lag);
  for (const int lag : {0, 1}) {
    expect_independent(dropped_ones(spec, state_of(1, 0)), lag);
    expect_independent(dropped_ones(spec, state_of(0, 1)), lag);
    expect_independent(
        gr::ops::dropout(filled(spec, 1), state_of(0, 0), {}, {}, {.stream = 1}).y.values(), lag);
  }
  const double dropped =
      std::ranges::count(dropped_ones(gr::Spec({kCount}), state_of(5, 0), 0.2), 0);
  EXPECT_NEAR(dropped, 0.2 * kCount, 4 * std::sqrt(0.2 * 0.8 * kCount));
}

TEST(Dropout, KeepsAllOrNothingAtTheEnds) {
  EXPECT_TRUE(near(dropped_ones(gr::Spec({99}), state_of(0, 0), 0), Values(99, 1)));
  EXPECT_TRUE(near(dropped_ones(gr::Spec({99}), state_of(0, 0), 1), Values(99, 0)));
}

TEST(Dropout, AdvancesItsStateInPlaceAndKeepsEveryBitOfTheSeed) {
  constexpr std::int64_t kSeed = -0x123456789abcdef1;
  const gr::Tensor state = seeded(kSeed);
  const gr::Tensor x = filled(gr::Spec({64}), 1);
  const Values expected = dropped_ones(x, state);
  gr::ops::dropout(x, state, x, state);
  EXPECT_TRUE(near(x.values(), expected));
  EXPECT_EQ(on_host(state).data<std::int64_t>()[0], kSeed);
  EXPECT_EQ(on_host(state).data<std::int64_t>()[1], 1);
  EXPECT_NE(expected, dropped_ones(x, seeded(kSeed + 1)));
}

TEST(Dropout, AnExpressionSharesItsMaskWithItsGradientAndLeavesTheState) {
  const gr::Var x = gr::input({2, 3});
  const gr::Var state = gr::parameter(state_of(7, 2));
  const gr::Var y = gr::dropout(x, state, {.probability = 0.75});
  const gr::Var slope = gr::grad(gr::sum(y), x);
  x.resize({5, 30});
  std::ranges::fill(x.write<float>(), 1);
  EXPECT_TRUE(near(values(y), dropped_ones(x.spec(), state_of(7, 2), 0.75)));
  EXPECT_TRUE(near(values(slope), values(y)));
  EXPECT_TRUE(near(values(state), {7, 2}));
}

TEST(Dropout, RejectsInvalidArguments) {
  EXPECT_TRUE(rejects("dropout x=4 state=2:i64 probability=1.5", {"probability is 1.5"}));
  EXPECT_TRUE(rejects("dropout_backward dy=4 state=2:i64 probability=-1", {"probability is -1"}));
  EXPECT_TRUE(rejects("dropout x=4 state=2:i32", {"state is i32, expected i64"}));
  EXPECT_TRUE(rejects("dropout x=4 state=3:i64", {"state has shape [3], expected [2]"}));
  EXPECT_TRUE(rejects("dropout x=4 state=2:i64 next_state=u8", {"next_state is u8"}));
}

TEST(Dropout, AgreesWithTheReference) {
  EXPECT_TRUE(agrees("dropout x=3x40x25x25:nhwc state=2:i64"));
  for_all(60, [](Draw& draw) {
    const gr::Shape shape = draw.dims(draw.between(0, 4), draw.one_in(10) ? 0 : 1, 9);
    gr::Problem problem{draw.one_of({"dropout", "dropout_backward"}),
                        {draw.spec(shape, draw.dtype()), draw.spec({2}, gr::DType::i64)},
                        {},
                        gr::DropoutOptions{draw.between(0, 10) / 10.0}};
    if (problem.op == "dropout" && draw.one_in(2)) problem.outputs = {{}, gr::make()};
    EXPECT_TRUE(agrees(draw.with_outputs(problem, draw.dtype())));
  });
}

}  // namespace
}  // namespace test
