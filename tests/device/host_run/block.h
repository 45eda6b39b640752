// Runs one block of a kernel on the host.
//
// Each thread runs until it must wait, and a warp runs as far ahead of the others as barriers let
// it. A missing barrier thus shows in one of the two orders. So does a thread that misses a
// meeting.
#pragma once

#include <source_location>

#include "gpu/kernels/kernel.h"

namespace gradine::gpu {

using Site = std::source_location;

namespace host_run {

/// What CUDA gives a block without being asked for more.
inline constexpr std::size_t kMostShared = 48 << 10;

struct Program {
  void (*body)(const void* arguments, Index block, int index, void* shared);
  std::size_t argument_bytes;
  std::size_t shared_bytes;
};

/// Shared memory starts as NaN. Throws `Error` if threads wait for others that never come.
void run_block(const Program& program, const void* arguments, Index block, bool descending);

/// The thread of that block that is running, or -1.
int current_thread();

using Offer = std::array<std::uint32_t, 8>;
using Offers = std::array<Offer, kLanes>;

/// These return when all threads of the block, or of the warp, have come to the same line.
void meet_block(int index, Site site);
const Offers& meet_warp(int index, Site site, const Offer& offer);
std::uint32_t vote(int index, Site site, bool condition);
std::uint32_t match(int index, Site site, int key);

}  // namespace host_run
}  // namespace gradine::gpu
