#include "support/testing.h"

namespace test {
namespace {

/// The other tests try what the library offers, and would pass on the scalar kernels alone.
TEST(InstructionSets, AreThoseThatTheCpuHas) {
  if (std::getenv("GRADINE_MAX_ISA") != nullptr) GTEST_SKIP() << "GRADINE_MAX_ISA is set";
  const std::vector<std::string> sets = gr::info().instruction_sets;
  const auto offers = [&](const char* name) { return std::ranges::count(sets, name) > 0; };
#if defined(__x86_64__)
  EXPECT_EQ(offers("avx2"), __builtin_cpu_supports("avx2") != 0);
#elif defined(__aarch64__)
  EXPECT_TRUE(offers("neon"));
#else
  EXPECT_TRUE(offers("scalar"));
#endif
}

}  // namespace
}  // namespace test
