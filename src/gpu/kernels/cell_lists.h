// The ordered scatter on a GPU, where the gradient of a sampled image is gathered.
//
// Samples are sorted into cells by their upper left pixel, and a pixel adds up the cells that reach
// it. Integer atomics decide where a cell's list lies, but within it the samples are put in order,
// so the sums are repeatable.
#pragma once

#include "gpu/kernels/kernel.h"

namespace gradine::gpu {

struct CellLists {
  /// Each sample's thread calls this once, with its cell or with -1.
  template <class Caller>
  GRADINE_DEVICE void enter(const Caller& thread, Index sample, Index cell) const {
    cell_of[sample] = cell;
    if (cell >= 0) place_of[sample] = thread.atomic_add(&sizes[cell], 1);
  }

  /// Once the lists are sorted, calls `visit(sample)` for those of a cell in ascending order.
  template <class Visit>
  GRADINE_DEVICE void for_each(Index cell, const Visit& visit) const {
    const Index* const list = lists + starts[cell];
    for (Index i = 0; i < sizes[cell]; ++i) visit(list[i]);
  }

  Index cells;
  Index samples;
  /// For each cell, starting as zeros, and then the length of all lists so far.
  Index* sizes;
  Index* starts;
  /// For each sample: its cell, and its place in that cell's list.
  Index* cell_of;
  Index* place_of;
  Index* lists;
};

/// Sets `starts`. A thread for each cell.
struct PlaceCells {
  CellLists cells;

  GRADINE_DEVICE void operator()(const Thread& thread) const;
};

/// Lists the samples in the order of their arrival. A thread for each sample.
struct FillCells {
  CellLists cells;

  GRADINE_DEVICE void operator()(const Thread& thread) const;
};

/// Merges each `kWays` sorted runs of `length` samples in a list. A thread for each sample.
struct OrderCells {
  /// One pass sorts the usual list, and few sort one that all samples crowd into.
  static constexpr Index kWays = 256;

  CellLists cells;
  Index length;
  Index* merged;

  GRADINE_DEVICE void operator()(const Thread& thread) const;
};

}  // namespace gradine::gpu
