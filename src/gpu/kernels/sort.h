// A merge sort in which each thread finds the place of one item.
#pragma once

#include "gpu/kernels/kernel.h"

namespace gradine::gpu {

/// An item to sort. Rows are unique and break ties between keys, so the order is deterministic.
struct alignas(16) KeyedRow {
  constexpr bool before(const KeyedRow& other) const {
    return key != other.key ? key < other.key : row < other.row;
  }

  std::uint64_t key;
  Index row;
};

/// Sorts each block's items.
struct SortRuns {
  using Shared = std::array<KeyedRow, kThreads>;

  KeyedRow* items;
  Index count;

  GRADINE_DEVICE void operator()(const Thread& thread, Shared& run) const;
};

/// Merges pairs of sorted runs of `length` items, a power of two.
struct MergeRuns {
  const KeyedRow* from;
  KeyedRow* to;
  Index count;
  Index length;

  GRADINE_DEVICE void operator()(const Thread& thread) const;
};

}  // namespace gradine::gpu
