// A team is a power of two of threads in one block that compute one reduction together.
#pragma once

#include "gpu/kernels/kernel.h"

namespace gradine::gpu {

struct Teams {
  /// For sums of `terms` terms that are neighbours in memory.
  static constexpr Teams along(Index terms) {
    Teams teams;
    while (teams.size() < std::min<Index>(terms, Index{kLanes}) || teams.overworked(terms)) {
      ++teams.member_bits;
    }
    return teams;
  }

  /// For `sums` sums with strided terms, where neighbouring sums are neighbours in memory.
  static constexpr Teams across(Index sums, Index terms) {
    Teams teams{.adjacent = false};
    const Index side_by_side = std::min<Index>(sums, Index{kLanes});
    while (teams.overworked(terms) && teams.per_block() / 2 >= side_by_side) ++teams.member_bits;
    return teams;
  }

  constexpr int size() const { return 1 << member_bits; }
  constexpr int per_block() const { return kThreads >> member_bits; }
  constexpr Index blocks(Index teams) const { return ceil_div(teams, per_block()); }
  constexpr bool overworked(Index terms) const {
    return size() < kThreads && size() * kMemberTerms < terms;
  }

  /// With this many float4s a thread, those of a full multiprocessor still fit in its L1.
  static constexpr Index kMemberTerms = 4;

  int member_bits = 0;
  /// True if neighbouring threads are of one team, and false if they are of neighbouring teams.
  bool adjacent = true;
};

/// The shared memory in which teams join their values.
template <class T>
using TeamScratch = std::array<T, kThreads>;

/// A dense tensor as [outer, size, inner], with a team for each line along its middle axis.
struct Lines {
  Lines(Index outer, Index length, Index step)
      : count(outer * step),
        size(length),
        inner(step),
        teams(step == 1 ? Teams::along(ceil_div(size, kFloat4Size))
                        : Teams::across(count, ceil_div(size, kFloat4Size))) {}

  constexpr Index blocks() const { return teams.blocks(count); }

  Index count;
  Index size;
  Divisor inner;
  Teams teams;
};

}  // namespace gradine::gpu
