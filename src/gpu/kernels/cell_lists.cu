#include "gpu/kernels/cell_lists.h"

#include "gpu/kernels/kernel-inl.h"

namespace gradine::gpu {

GRADINE_DEVICE void PlaceCells::operator()(const Thread& thread) const {
  const Index cell = thread.global();
  if (cell >= cells.cells) return;
  cells.starts[cell] = thread.atomic_add(&cells.sizes[cells.cells], cells.sizes[cell]);
}

GRADINE_DEVICE void FillCells::operator()(const Thread& thread) const {
  const Index sample = thread.global();
  if (sample >= cells.samples || cells.cell_of[sample] < 0) return;
  cells.lists[cells.starts[cells.cell_of[sample]] + cells.place_of[sample]] = sample;
}

/// A sample's new place is the number of earlier ones in the runs that are merged with its own.
GRADINE_DEVICE void OrderCells::operator()(const Thread& thread) const {
  const Index sample = thread.global();
  if (sample >= cells.samples || cells.cell_of[sample] < 0) return;
  const Index start = cells.starts[cells.cell_of[sample]];
  const Index* const list = cells.lists + start;
  const Index begin = cells.place_of[sample] & -(length * kWays);
  const Index end = std::min(begin + length * kWays, cells.sizes[cells.cell_of[sample]]);
  Index place = begin;
  for (Index run = begin; run < end; run += length) {
    const auto is_later = [&](Index i) { return list[i] >= sample; };
    place += first_where(run, std::min(run + length, end), is_later) - run;
  }
  cells.place_of[sample] = place;
  merged[start + place] = sample;
}

KernelTable cell_list_kernels() { return kernels<PlaceCells, FillCells, OrderCells>(); }

}  // namespace gradine::gpu
