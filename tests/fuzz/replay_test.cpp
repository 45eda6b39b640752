// The fuzzers' targets without libFuzzer: on their seeds, on a few changes to those, and on what
// once went wrong.
#include "fuzz/findings.h"
#include "fuzz/mutator.h"
#include "support/testing.h"

namespace test::fuzz {
namespace {

class Replay : public testing::TestWithParam<Target> {};

TEST_P(Replay, TakesItsSeeds) {
  for (const std::string& seed : GetParam().seeds()) EXPECT_TRUE(GetParam().run(seed)) << seed;
}

TEST_P(Replay, SurvivesChangedSeeds) {
  const Inputs seeds = GetParam().seeds();
  Mutator mutator(GetParam());
  for (std::size_t draw = 0; draw < 200; ++draw) {
    std::string input = seeds[draw % seeds.size()];
    if (Mutator::suits(input)) {
      input = mutator.mutated(input, draw);
    } else {
      input[draw * 7 % input.size()] ^= static_cast<char>(1 << draw % 8);
    }
    EXPECT_NO_THROW(GetParam().run(input)) << input;
  }
}

INSTANTIATE_TEST_SUITE_P(, Replay, testing::ValuesIn(targets()),
                         [](const auto& target) { return target.param.name; });

TEST(Findings, StayMended) {
  const std::vector<Target> all = targets();
  for (const auto& [target, taken, input] : kFindings) {
    EXPECT_EQ(std::ranges::find(all, target, &Target::name)->run(input), taken) << input;
  }
}

}  // namespace
}  // namespace test::fuzz
