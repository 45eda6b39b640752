// Kernels with the faults that the host run must bring out.
#include <gradine/error.h>
#include <gtest/gtest.h>

#include "gpu/kernels/kernel-inl.h"

namespace gradine::gpu {
namespace {

using Results = std::array<float, kThreads>;

/// Each thread reads what a thread of the next warp wrote.
struct Pass {
  using Shared = Results;

  void operator()(const Thread& thread, Shared& shared) const {
    shared[thread.index()] = static_cast<float>(thread.index());
    if (thread.index() < waiting) thread.barrier();
    (*results)[thread.index()] = shared[(thread.index() + kLanes) % kThreads];
  }

  int waiting;
  Results* results;
};

struct AddLanes {
  void operator()(const Thread& thread) const {
    if (thread.lane() >= lanes) return;
    (*results)[thread.index()] = warp_reduce(thread, static_cast<float>(thread.index()));
  }

  int lanes;
  Results* results;
};

template <class Kernel>
Results run(int threads, bool descending = false) {
  Results results{};
  const Kernel kernel{threads, &results};
  host_run::run_block(*static_cast<const host_run::Program*>(function_of<Kernel>()), &kernel, 0,
                      descending);
  return results;
}

TEST(HostRunBlock, ShowsAMissingBarrierAsPoisonInOneOrder) {
  EXPECT_EQ(run<Pass>(kThreads)[0], kLanes);
  EXPECT_EQ(run<Pass>(kThreads, true), run<Pass>(kThreads));
  EXPECT_EQ(run<Pass>(0, true)[0], kLanes);
  EXPECT_TRUE(std::isnan(run<Pass>(0)[0]));
}

TEST(HostRunBlock, RefusesMeetingsThatSomeThreadsMiss) {
  EXPECT_THROW(run<Pass>(kThreads - 1), Error);
  EXPECT_THROW(run<AddLanes>(kLanes - 1), Error);
  EXPECT_EQ(run<AddLanes>(kLanes)[0], 31 * 32 / 2);
  EXPECT_EQ(run<AddLanes>(kLanes, true)[kLanes], 32 * 32 + 31 * 32 / 2);
}

TEST(Divisor, IsExactUpTo63Bits) {
  constexpr Index kMost = std::numeric_limits<Index>::max();
  for (const Index divisor : {Index{1}, Index{2}, Index{3}, Index{49}, Index{641}, Index{1} << 31,
                              (Index{1} << 32) + 1, kMost / 3, kMost}) {
    const Index last_multiple = kMost / divisor * divisor;
    for (const Index whole :
         {Index{0}, divisor - 1, divisor, last_multiple - 1, last_multiple, kMost}) {
      Index quotient = whole;
      EXPECT_EQ(Divisor(divisor).peel(quotient), whole % divisor);
      EXPECT_EQ(quotient, whole / divisor);
    }
  }
}

}  // namespace
}  // namespace gradine::gpu
