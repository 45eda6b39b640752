// Plans the sorting of samples into the cells of an ordered scatter.
#pragma once

#include "gpu/engines/launch.h"
#include "gpu/kernels/cell_lists.h"

namespace gradine::gpu {

/// Holds the scratch, which serves any number of sorts in turn.
class CellSorter {
 public:
  /// The lists, when the plan runs.
  using Lists = std::function<CellLists(const Run&)>;

  CellSorter() = default;
  CellSorter(Planner& plan, Index most_cells, Index most_samples)
      : by_cell_(plan.temporary(Spec({2, most_cells + 1}, DType::i64))),
        by_sample_(plan.temporary(Spec({4, most_samples}, DType::i64))) {}

  /// Adds the steps that sort the samples, of which a cell can hold `longest`. `make(run, lists)`
  /// gives the kernel that enters them, with a thread for each.
  template <class Make>
  Lists sort(Planner& plan, Index cells, Index samples, Index longest, const Make& make) const {
    // The lists go back and forth between two places.
    const auto after = [=, *this](int passes) -> Lists {
      return [=, *this](const Run& run) {
        auto* const sizes = run.data<Index>(by_cell_);
        auto* const own = run.data<Index>(by_sample_);
        return CellLists{cells,
                         samples,
                         sizes,
                         sizes + cells + 1,
                         own,
                         own + samples,
                         own + (2 + passes % 2) * samples};
      };
    };
    Lists lists = after(0);
    plan.step([=, device = plan.device()](const Run& run) {
      back_end(device).zero(lists(run).sizes, (cells + 1) * sizeof(Index), run.context().stream);
    });
    launch(plan, blocks_for(samples), [=](const Run& run) { return make(run, lists(run)); });
    launch(plan, blocks_for(cells), [=](const Run& run) { return PlaceCells{lists(run)}; });
    launch(plan, blocks_for(samples), [=](const Run& run) { return FillCells{lists(run)}; });
    int passes = 0;
    for (Index length = 1; length < longest; length *= OrderCells::kWays) {
      const Lists merged = after(++passes);
      launch(plan, blocks_for(samples),
             [=](const Run& run) { return OrderCells{lists(run), length, merged(run).lists}; });
      lists = merged;
    }
    return lists;
  }

 private:
  Buffer by_cell_;
  Buffer by_sample_;
};

}  // namespace gradine::gpu
