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
    guard_.recompute(run);
  }

 private:
  /// Transforms a block of weights into `points`. The guard needs to check each block only once.
  void read_weights(const Run& run, Index group, const WinogradSlice& ins, const Block& outs,
                    T* points, bool checks, int worker) const {
    T* const scratch = run.data(step_.weight_scratch, worker);
    const Index tap =
        step_.product.flipped ? step_.product.depth_taps() - 1 - ins.depth_tap : ins.depth_tap;
    step_.weights.copy(run, {Block{group, 1}, outs, ins, {tap, 1}}, scratch);
    if (checks) guard_.check_filters(run, step_.filters_in(scratch, ins.count, outs.count));
    step_.transform_weights(step_.kernels->evaluate[step_.product.kernel_side()], scratch,
                            ins.count, outs.count, step_.right_layout, points);
  }

  void share_weights(const Run& run) const {
    const Shape blocks = part_of(shared_.shape(), 0, 3);
    parallel_for(run.context(), blocks.product(), [&](Index index, int worker) {
      const Dims block = unravel(index, blocks);
      read_weights(run, block[0], slice_at(step_.depth, block[2]), step_.columns[block[1]],
                   run.data<T>(shared_) + index * step_.right_layout.size(), true, worker);
    });
  }

  /// Runs the epilogue on the pixels of each tile.
  void finish(const Run& run, const Block& tiles, const Block& channels) const {
    const TileGrid& grid = step_.product.y_grid;
    TileList list;
    grid.list(tiles.first, 0, std::span(list).first(tiles.count));
    for (const WinogradTile& tile : std::span(list).first(tiles.count)) {
      std::array<Index, kLargestTile * kLargestTile> pixels;
      std::size_t count = 0;
      for (int i = 0; i < std::popcount(tile.rows); ++i) {
        for (int j = 0; j < std::popcount(tile.columns); ++j) {
          pixels[count++] = grid.offset(tile, i, j);
        }
      }
      step_.product.epilogue(run, {0, std::span(pixels).first(count), channels});
    }
  }

  void compute(const Run& run, const Dims& task, int worker) const {
    const WinogradProduct& product = step_.product;
    const Index group = task[0];
    const Block tiles = step_.rows[task[2]];
    const WinogradSlice outs{step_.columns[task[3]]};
    auto points = step_.operands(run, worker);
    const Peaks<T> peaks{run.data(peaks_, worker), kDepth};
    std::fill_n(peaks.data, tiles.count * kDepth, T{0});

    for (Index k = 0; k < step_.depth_slices(); ++k) {
      if (guard_.has_marked_all(run)) return;
      const WinogradSlice ins = slice_at(step_.depth, k);
      step_.transform(run, step_.kernels->interpolate, product.x_grid, group, tiles, ins,
                      step_.left_layout, points.left, peaks);
      if (step_.shares_weights) {
        points.right = run.data<T>(shared_) + shared_.offset({group, task[3], k, 0});
      } else {
        read_weights(run, group, ins, outs, points.right, task[2] == 0, worker);
      }
      if (k + 1 == step_.depth_slices() && task[3] == 0)
        guard_.check_tiles(run, group, tiles, peaks, step_.depth.longest());
      step_.multiply(points, {tiles.count, outs.count, ins.count}, k > 0);
    }
    step_.transform(run, step_.kernels->project[product.output_side()], product.y_grid, group,
                    tiles, outs, step_.sums_layout, points.sums, {}, run.data<T>(product.bias));
    if (product.epilogue)
      finish(run, tiles, {group * product.out_channels() + outs.first, outs.count});
  }

  static constexpr Index kDepth = WinogradStep<T>::kDepth;

  WinogradStep<T> step_;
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
