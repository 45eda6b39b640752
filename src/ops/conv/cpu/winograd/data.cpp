// Winograd's forward pass and data gradient, which are both correlations.
#include <bit>

#include "ops/conv/cpu/winograd/guard.h"
#include "ops/conv/cpu/winograd/step.h"

namespace gradine {
namespace {

template <class T>
class WinogradDataStep {
 public:
  WinogradDataStep(Planner& plan, const WinogradProduct& product)
      : step_(plan, product),
        measure_(product.statistics ? product.statistics(parts()) : Epilogue()),
        guard_(plan, product),
        peaks_(plan.worker_scratch<T>(step_.rows.longest() * kDepth, step_.tasks.product())) {
    if (step_.shares_weights) {
      shared_ = plan.temporary(Spec({product.groups(), step_.columns.count(), step_.depth_slices(),
                                     step_.right_layout.size()},
                                    dtype_of<T>()));
    }
  }

  void operator()(const Run& run) const {
    guard_.begin(run);
    if (step_.shares_weights) share_weights(run);
    parallel_for(run.context(), step_.tasks.product(),
                 [&](Index task, int worker) { compute(run, unravel(task, step_.tasks), worker); });
    if (guard_.recompute(run) && measure_) measure_again(run);
  }

 private:
  /// The tiles in a part of the statistics. However threads cut the rows, they keep these together.
  static constexpr Index kPartTiles = gemm::kTileRows;
  using PartPixels = std::array<Index, kPartTiles * kLargestTile * kLargestTile>;

  Index parts() const { return ceil_div(step_.product.tiles(), kPartTiles); }

  /// Transforms a block of weights into `points`. The guard needs to check each block only once.
  void read_weights(const Run& run, Index group, const WinogradSlice& ins, const Block& outs,
                    T* points, bool checks, int worker) const {
    T* const scratch = run.data(step_.weight_scratch, worker);
    const Index tap =
        step_.product.flipped ? step_.product.depth_taps() - 1 - ins.depth_tap : ins.depth_tap;
    step_.weights.copy(run, {Block{group, 1}, outs, ins, {tap, 1}}, scratch);
    if (checks) {
      guard_.check_filters(run, group * step_.product.out_channels() + outs.first,
                           step_.filters_in(scratch, ins.count, outs.count));
    }
    step_.transform_weights(step_.weight_kernels.evaluate, scratch, ins.count, outs.count,
                            step_.right_layout, points);
  }

  void share_weights(const Run& run) const {
    const Shape blocks = part_of(shared_.shape(), 0, 3);
    parallel_for(run.context(), blocks.product(), [&](Index index, int worker) {
      const Dims block = unravel(index, blocks);
      read_weights(run, block[0], slice_at(step_.depth, block[2]), step_.columns[block[1]],
                   run.data<T>(shared_) + index * step_.right_layout.size(), true, worker);
    });
  }

  /// The offsets in y of a part's pixels.
  Offsets pixels_of(Index part, PartPixels& pixels) const {
    const TileGrid& grid = step_.product.phases.front().y_grid;
    const Index first = part * kPartTiles;
    std::array<WinogradTile, kPartTiles> list;
    const std::span tiles = std::span(list).first(std::min(kPartTiles, grid.count() - first));
    grid.list(first, 0, tiles);
    std::size_t count = 0;
    for (const WinogradTile& tile : tiles) {
      for (int i = 0; i < std::popcount(tile.rows); ++i) {
        for (int j = 0; j < std::popcount(tile.columns); ++j) {
          pixels[count++] = grid.offset(tile, i, j);
        }
      }
    }
    return Offsets(pixels).first(count);
  }

  /// Runs the epilogue on a task's outputs, and takes their statistics.
  void finish(const Run& run, const Block& tiles, const Block& channels) const {
    if (!step_.product.epilogue && !measure_) return;
    for (Index part = tiles.first / kPartTiles; part * kPartTiles < tiles.first + tiles.count;
         ++part) {
      PartPixels pixels;
      const Finished block{part, pixels_of(part, pixels), channels};
      if (step_.product.epilogue) step_.product.epilogue(run, block);
      if (measure_) measure_(run, block);
    }
  }

  /// Mends the statistics of the parts in which the guard has overwritten outputs.
  void measure_again(const Run& run) const {
    const Index channels = step_.product.y.shape()[1];
    parallel_ranges(run.context(), parts(), std::ssize(PartPixels()), [&](Index begin, Index end) {
      for (Index part = begin; part < end; ++part) {
        PartPixels storage;
        const Offsets pixels = pixels_of(part, storage);
        if (guard_.has_marked(run, pixels)) measure_(run, {part, pixels, {0, channels}});
      }
    });
  }

  void compute(const Run& run, const Dims& task, int worker) const {
    const WinogradProduct& product = step_.product;
    const Index group = task[0];
    const TileBlock tiles = guard_.without_empty(run, group, step_.rows[task[2]]);
    const WinogradSlice outs{step_.columns[task[3]]};
    const auto scratch = step_.operands(run, worker);
    const Peaks<T> peaks{run.data(peaks_, worker), kDepth};
    std::fill_n(peaks.data, tiles.kept() * kDepth, T{0});

    const Index slices = step_.depth_slices();
    typename WinogradStep<T>::Upcoming upcoming;
    if (task[3] + 1 == step_.columns.count() && task[2] + 1 < step_.rows.count())
      step_.look_ahead(run, step_.rows[task[2] + 1], slices * product.points(), upcoming);
    const auto add_slice = [&](const WinogradPhase& phase, Index k, T* sums, T* weights) {
      const WinogradSlice ins = slice_at(step_.depth, k);
      step_.interpolate(run, {phase, group, tiles, ins}, scratch.left, peaks);
      step_.multiply(phase, {scratch.left, sums, weights}, {tiles.kept(), outs.count, ins.count},
                     k > 0, upcoming);
      if (k + 1 == slices) step_.project(run, {phase, group, tiles, outs}, sums);
    };
    if (step_.shares_weights) {
      if (guard_.has_marked_all(run)) return;
      for (const WinogradPhase& phase : product.phases) {
        for (Index k = 0; k < slices && tiles.kept() > 0; ++k) {
          add_slice(phase, k, scratch.sums,
                    run.data<T>(shared_) + shared_.offset({group, task[3], k, 0}));
        }
      }
    } else if (const bool checks = task[2] == 0; checks || tiles.kept() > 0) {
      for (Index k = 0; k < slices; ++k) {
        if (guard_.has_marked_all(run)) return;
        read_weights(run, group, slice_at(step_.depth, k), outs, scratch.right, checks, worker);
        for (const WinogradPhase& phase : product.phases) {
          add_slice(phase, k, scratch.sums + phase.first_point * step_.sums_layout.point_stride,
                    scratch.right);
        }
      }
    }
    guard_.check_outputs(run, {group, tiles, outs}, peaks, step_.depth.longest());
    finish(run, tiles, {group * product.out_channels() + outs.first, outs.count});
  }

  static constexpr Index kDepth = WinogradStep<T>::kDepth;

  WinogradStep<T> step_;
  /// Its scratch must outlast the guard's, so it is reserved first.
  Epilogue measure_;
  CorrelationGuard<T> guard_;
  /// The peaks of x, for each of a task's tiles.
  WorkerBuffer<T> peaks_;
  /// The weights' points: [groups, blocks of columns, slices of depth, points].
  Buffer shared_;
};

}  // namespace

template <class T>
void add_winograd_correlation(Planner& plan, const WinogradProduct& product) {
  plan.step(WinogradDataStep<T>(plan, product));
}

template void add_winograd_correlation<float>(Planner&, const WinogradProduct&);
template void add_winograd_correlation<double>(Planner&, const WinogradProduct&);

}  // namespace gradine
