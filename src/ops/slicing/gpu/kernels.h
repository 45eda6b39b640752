// Picking rows by index on a GPU. Tensors are dense, as [outer, rows, inner]. For the gradient, the
// picks are sorted by row, so that each row gathers its own in order.
#pragma once

#include "gpu/kernels/element_fault.h"
#include "gpu/kernels/sort.h"
#include "gpu/kernels/teams.h"
#include "ops/slicing/stretch.h"

namespace gradine::gpu {

/// A thread for each index: it is counted from the start, or if out of range, replaced by 0.
struct CheckIndices {
  Index* indices;
  Index count;
  Index extent;
  ElementFault bad_index;

  GRADINE_DEVICE void operator()(const Thread& thread) const;
};

/// A thread for each index of a padded axis.
struct ListSources {
  slicing::Stretches stretches;
  Index* sources;

  GRADINE_DEVICE void operator()(const Thread& thread) const;
};

/// The float4s of the tensor that a kernel writes, and the rows of the one that it reads.
struct RowFloat4s {
  Index count;
  Index inner;
  Divisor row_float4s;
  Divisor rows;
  Index source_rows;
};

/// A thread for each float4.
struct PickRows {
  RowFloat4s float4s;
  Index element_bytes;
  const Index* indices;
  const void* x;
  void* picked;

  GRADINE_DEVICE void operator()(const Thread& thread) const;
};

/// A thread for each pick. Its key is the row that it picks.
struct KeyPicks {
  const Index* indices;
  Index count;
  KeyedRow* picks;

  GRADINE_DEVICE void operator()(const Thread& thread) const;
};

/// A thread for each row and one more: where its picks start, once they are sorted.
struct FindPicks {
  const KeyedRow* picks;
  Index count;
  Index rows;
  Index* starts;

  GRADINE_DEVICE void operator()(const Thread& thread) const;
};

/// A team for each float4, which sums in f64.
template <class T>
struct SumPicks {
  using Shared = TeamScratch<double>;

  RowFloat4s float4s;
  Teams teams;
  const KeyedRow* picks;
  const Index* starts;
  Reals<T> picked;
  Reals<T> sums;

  GRADINE_DEVICE void operator()(const Thread& thread, Shared& scratch) const;
};

}  // namespace gradine::gpu
