#include "ops/conv/winograd_step.h"

#include "ops/conv/partial_sums.h"

namespace gradine {
namespace {

/// The most rows and columns in a task's block, and the depth that it transforms at a time. The
/// operands and sums of one point (140 KB in f32) stay in L2 beside those of the next.
constexpr Index kMostRows = 144;
constexpr Index kMostColumns = 128;
constexpr Index kDepth = 64;
/// Weights up to this size are transformed once for all tasks, and read from the last cache. Tasks
/// then need few rows, and all their points stay in L2.
constexpr Index kSharedWeightBytes = 4 << 20;
constexpr Index kRowsBesideSharedWeights = 24;

/// How a block's points lie in scratch, as `Transform` takes it.
template <class T>
struct Points {
  Points() = default;
  Points(Index tile_step, Index panel_step, Index at_one_point)
      : point_stride(odd_lines(at_one_point)), tile_stride(tile_step), panel_stride(panel_step) {}

  /// A row of channels for each tile, as the GEMM's A and C.
  static Points in_rows(Index tiles, Index channels, Index panel) {
    const Index pitch = channels > kDepth ? odd_lines(channels) : round_up(channels, kLine);
    return {pitch, panel, tiles * pitch};
  }
  /// As the GEMM's B. The channels are whole panels.
  static Points in_panels(Index tiles, Index channels, Index panel) {
    return {panel, tiles * panel, tiles * channels};
  }

  static constexpr Index kLine = kCacheLine / sizeof(T);
  /// Rows that lie an odd number of cache lines apart spread over all of the cache's sets.
  static Index odd_lines(Index elements) { return (ceil_div(elements, kLine) | 1) * kLine; }

  Index size() const { return point_stride * kWinogradPoints; }

  Index point_stride = 0;
  Index tile_stride = 0;
  Index panel_stride = 0;
};

/// A block of rows or of depth. Input channels come once for each tap of the window's depth.
struct Slice : Block {
  Index depth_tap = 0;
};

template <class T>
class WinogradStep {
 public:
  WinogradStep(Planner& plan, const WinogradProduct& product)
      : product_(product),
        kernels_(&WinogradKernels<T>::get(plan.isa())),
        gemm_(&GemmKernels<T>::get(plan.isa())),
        shares_weights_(!product.is_gradient &&
                        whole_weights() * Index{sizeof(T)} <= kSharedWeightBytes),
        rows_(product.is_gradient ? in_channels() : tiles(),
              shares_weights_ ? kRowsBesideSharedWeights : kMostRows, GemmKernels<T>::kTileRows),
        depth_(product.is_gradient ? Blocks(tiles(), kDepth)
                                   : Blocks(in_channels(), kDepth, Points<T>::kLine)),
        columns_(out_channels(), kMostColumns, gemm_->panel) {
    const Index row_taps = product.is_gradient ? product.depth_taps : 1;
    balance(plan, {&rows_, &columns_}, product.groups * product.shares * row_taps,
            static_cast<double>(whole_weights()) * static_cast<double>(tiles()));
    tasks_ = {product.groups, product.shares, row_taps * rows_.count(), columns_.count()};

    const Blocks& x_tiles = product.is_gradient ? depth_ : rows_;
    const Blocks& x_channels = product.is_gradient ? rows_ : depth_;
    left_ = Points<T>::in_rows(x_tiles.longest(), x_channels.longest(), gemm_->panel);
    sums_ = Points<T>::in_rows(rows_.longest(), columns_.longest(), gemm_->panel);
    right_ = Points<T>::in_panels(depth_.longest(), columns_.longest(), gemm_->panel);
    a_rows_ = multiples(rows_.longest(), product.is_gradient ? 1 : left_.tile_stride);
    a_depth_ = multiples(depth_.longest(), product.is_gradient ? left_.tile_stride : 1);
    c_rows_ = multiples(rows_.longest(), sums_.tile_stride);

    scratch_ = plan.worker_scratch<T>(
        left_.size() + sums_.size() + (shares_weights_ ? 0 : right_.size()), tasks_.product());
    if (shares_weights_) {
      weights_ = plan.temporary(
          Spec({product.groups, columns_.count(), depth_slices(), right_.size()}, dtype_of<T>()));
    }
  }

  void operator()(const Run& run) const {
    if (shares_weights_) transform_weights(run);
    parallel_for(run.context(), tasks_.product(),
                 [&](Index task, int worker) { compute(run, unravel(task, tasks_), worker); });
  }

 private:
  Index tiles() const { return product_.x.grid.count(); }
  Index in_channels() const { return product_.x.data.shape()[1]; }
  Index out_channels() const { return product_.result.data.shape()[1]; }
  Index whole_weights() const {
    return product_.groups * product_.depth_taps * in_channels() * out_channels() * kWinogradPoints;
  }
  Index depth_slices() const {
    return depth_.count() * (product_.is_gradient ? 1 : product_.depth_taps);
  }
  static Slice slice(const Blocks& blocks, Index index) {
    return {blocks[index % blocks.count()], index / blocks.count()};
  }

  /// A block of a tensor's tiles and channels.
  struct Part {
    const Tiled& tensor;
    Index group;
    Index depth_tap;
    Block tiles;
    Block channels;
    Index offset = 0;
  };

  void transform(const Run& run, typename WinogradKernels<T>::Kernel* kernel, const Part& part,
                 const Points<T>& layout, T* points, const T* bias = nullptr) const {
    const Tiled& tensor = part.tensor;
    std::array<Tile, std::max(kMostRows, kDepth)> room;
    const std::span tiles(room.data(), part.tiles.count);
    tensor.grid.list(part.tiles.first, part.depth_tap, tiles);
    kernel({.pixels = run.data<T>(tensor.data) + part.group * tensor.group_stride +
                      part.channels.first + part.offset,
            .row_stride = tensor.grid.row_stride(),
            .column_stride = tensor.grid.column_stride(),
            .tiles = tiles,
            .channels = part.channels.count,
            .points = points,
            .point_stride = layout.point_stride,
            .tile_stride = layout.tile_stride,
            .panel_stride = layout.panel_stride,
            .bias = bias});
  }

  void transform_right(const Run& run, Index group, const Slice& depth, const Block& columns,
                       T* points) const {
    transform(run, kernels_->evaluate[product_.right.side],
              {product_.right, group, depth.depth_tap, depth, columns}, right_, points);
  }

  /// In pieces of a few input channels, since the blocks may be fewer than the threads.
  void transform_weights(const Run& run) const {
    const Blocks pieces(depth_.longest(), kDepth / 4);
    const Shape tasks = joined(part_of(weights_.shape(), 0, 3), {pieces.count()});
    parallel_for(run.context(), tasks.product(), [&](Index index, int) {
      const Dims task = unravel(index, tasks);
      const Block piece = pieces[task[3]];
      Slice depth = slice(depth_, task[2]);
      depth.first += piece.first;
      depth.count = std::clamp<Index>(depth.count - piece.first, 0, piece.count);
      transform_right(run, task[0], depth, columns_[task[1]],
                      run.data<T>(weights_) + index / pieces.count() * right_.size() +
                          piece.first * right_.tile_stride);
    });
  }

  void multiply(const T* left, const T* right, T* sums, std::array<Index, 3> sizes,
                bool accumulate) const {
    for (Index p = 0; p < kWinogradPoints; ++p) {
      Upcoming upcoming;
      if (p + 1 < kWinogradPoints) {
        upcoming.add(right + (p + 1) * right_.point_stride, right_.point_stride);
        upcoming.add(left + (p + 1) * left_.point_stride, left_.point_stride);
      }
      gemm_->multiply({.rows = sizes[0],
                       .columns = sizes[1],
                       .depth = sizes[2],
                       .a = left + p * left_.point_stride,
                       .a_rows = a_rows_.data(),
                       .a_depth = a_depth_.data(),
                       .b = right + p * right_.point_stride,
                       .b_panel_stride = right_.panel_stride,
                       .c = sums + p * sums_.point_stride,
                       .c_rows = c_rows_.data(),
                       .accumulate = accumulate,
                       .upcoming = &upcoming});
    }
  }

  void compute(const Run& run, const Dims& task, int worker) const {
    const Index group = task[0];
    const Slice rows = slice(rows_, task[2]);
    const Block columns = columns_[task[3]];
    T* const left = run.data(scratch_, worker);
    T* const sums = left + left_.size();

    const auto [first, end] = share_of(depth_slices(), task[1], product_.shares);
    for (Index k = first; k < end; ++k) {
      const Slice depth = slice(depth_, k);
      const Slice& channels = product_.is_gradient ? rows : depth;
      transform(
          run, kernels_->interpolate,
          {product_.x, group, channels.depth_tap, product_.is_gradient ? depth : rows, channels},
          left_, left);
      T* right = sums + sums_.size();
      if (shares_weights_) {
        right = run.data<T>(weights_) + weights_.offset({group, task[3], k, 0});
      } else {
        transform_right(run, group, depth, columns, right);
      }
      multiply(left, right, sums, {rows.count, columns.count, depth.count}, k > first);
    }

    const T* const bias = run.data<T>(product_.bias);
    transform(
        run, kernels_->project[product_.result.side],
        {product_.result, group, rows.depth_tap, rows, columns, task[1] * product_.share_stride},
        sums_, sums, bias ? bias + group * out_channels() + columns.first : nullptr);
  }

  WinogradProduct product_;
  const WinogradKernels<T>* kernels_;
  const GemmKernels<T>* gemm_;
  bool shares_weights_;
  Blocks rows_;
  Blocks depth_;
  Blocks columns_;
  /// Groups, shares, slices of rows, blocks of columns.
  Shape tasks_;
  Points<T> left_;
  Points<T> right_;
  Points<T> sums_;
  std::vector<Index> a_rows_;
  std::vector<Index> a_depth_;
  std::vector<Index> c_rows_;
  WorkerBuffer<T> scratch_;
  /// [groups, blocks of columns, slices of depth, points]
  Buffer weights_;
};

}  // namespace

template <class T>
void add_winograd_steps(Planner& plan, const WinogradProduct& product) {
  plan.step(WinogradStep<T>(plan, product));
}

template void add_winograd_steps<float>(Planner&, const WinogradProduct&);
template void add_winograd_steps<double>(Planner&, const WinogradProduct&);

}  // namespace gradine
