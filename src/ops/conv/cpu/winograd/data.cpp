// Winograd's forward pass and data gradient, which are both correlations.
#include <bit>

#include "ops/conv/cpu/winograd/guard.h"
#include "ops/conv/cpu/winograd/step.h"

namespace gradine {
namespace {

template <class T>
class WinogradDataStep : WinogradStep<T> {
  using Base = WinogradStep<T>;
  using Base::kDepth, Base::operands, Base::depth_slices, Base::slice, Base::filters_in,
      Base::transform, Base::transform_weights, Base::multiply, Base::product_, Base::kernels_,
      Base::shares_weights_, Base::rows_, Base::depth_, Base::columns_, Base::tasks_, Base::left_,
      Base::right_, Base::sums_, Base::weights_, Base::scratch_;

 public:
  WinogradDataStep(Planner& plan, const WinogradProduct& product)
      : Base(plan, product),
        guard_(plan, product),
        peaks_(plan.worker_scratch<T>(rows_.longest() * kDepth, tasks_.product())) {
    if (shares_weights_) {
      shared_ = plan.temporary(Spec(
          {product_.groups(), columns_.count(), depth_slices(), right_.size()}, dtype_of<T>()));
    }
  }

  void operator()(const Run& run) const {
    guard_.begin(run);
    if (shares_weights_) share_weights(run);
    parallel_for(run.context(), tasks_.product(),
                 [&](Index task, int worker) { compute(run, unravel(task, tasks_), worker); });
    guard_.recompute(run);
  }

 private:
  /// The guard need see each block of weights only once.
  void read_weights(const Run& run, Index group, const WinogradSlice& ins, const Block& outs,
                    T* points, bool checks, int worker) const {
    T* const scratch = run.data(scratch_, worker);
    const Index tap = product_.flipped ? product_.depth_taps() - 1 - ins.depth_tap : ins.depth_tap;
    weights_.copy(run, {Block{group, 1}, outs, ins, {tap, 1}}, scratch);
    if (checks) guard_.check_filters(run, filters_in(scratch, ins.count, outs.count));
    transform_weights(kernels_->evaluate[product_.kernel_side()], scratch, ins.count, outs.count,
                      right_, points);
  }

  void share_weights(const Run& run) const {
    const Shape blocks = part_of(shared_.shape(), 0, 3);
    parallel_for(run.context(), blocks.product(), [&](Index index, int worker) {
      const Dims block = unravel(index, blocks);
      read_weights(run, block[0], slice(depth_, block[2]), columns_[block[1]],
                   run.data<T>(shared_) + index * right_.size(), true, worker);
    });
  }

  void finish(const Run& run, const Block& tiles, const Block& channels) const {
    const TileGrid& grid = product_.y_grid;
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
      product_.epilogue(run, {0, std::span(pixels).first(count), channels});
    }
  }

  void compute(const Run& run, const Dims& task, int worker) const {
    const Index group = task[0];
    const Block tiles = rows_[task[2]];
    const WinogradSlice outs{columns_[task[3]]};
    auto points = operands(run, worker);
    const Peaks<T> peaks{run.data(peaks_, worker), kDepth};
    std::fill_n(peaks.data, tiles.count * kDepth, T{0});

    for (Index k = 0; k < depth_slices(); ++k) {
      if (guard_.has_marked_all(run)) return;
      const WinogradSlice ins = slice(depth_, k);
      transform(run, kernels_->interpolate, product_.x_grid, group, tiles, ins, left_, points.left,
                peaks);
      if (shares_weights_) {
        points.right = run.data<T>(shared_) + shared_.offset({group, task[3], k, 0});
      } else {
        read_weights(run, group, ins, outs, points.right, task[2] == 0, worker);
      }
      if (k + 1 == depth_slices() && task[3] == 0)
        guard_.check_tiles(run, group, tiles, peaks, depth_.longest());
      multiply(points, {tiles.count, outs.count, ins.count}, k > 0);
    }
    transform(run, kernels_->project[product_.output_side()], product_.y_grid, group, tiles, outs,
              sums_, points.sums, {}, run.data<T>(product_.bias));
    if (product_.epilogue)
      finish(run, tiles, {group * product_.out_channels() + outs.first, outs.count});
  }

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
