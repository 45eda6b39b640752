#include "ops/conv/winograd_step.h"

#include <bit>

#include "ops/conv/partial_sums.h"
#include "ops/conv/weight_blocks.h"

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

template <class T>
constexpr Index kLine = kCacheLine / sizeof(T);

/// Rows that lie an odd number of cache lines apart spread over all of the cache's sets.
template <class T>
Index odd_lines(Index elements) {
  return (ceil_div(elements, kLine<T>) | 1) * kLine<T>;
}

/// A row of channels for each tile, as the GEMM's A and C.
template <class T>
Points points_in_rows(Index tiles, Index channels, Index panel) {
  const Index pitch = channels > kDepth ? odd_lines<T>(channels) : round_up(channels, kLine<T>);
  return {odd_lines<T>(tiles * pitch), pitch, panel};
}

/// As the GEMM's B. The channels are whole panels.
template <class T>
Points points_in_panels(Index tiles, Index channels, Index panel) {
  return {odd_lines<T>(tiles * channels), panel, tiles * panel};
}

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
        shares_weights_(!is_gradient() && weight_points() <= kSharedWeightBytes / Index{sizeof(T)}),
        rows_(is_gradient() ? in_channels() : tiles(),
              shares_weights_ ? kRowsBesideSharedWeights : kMostRows, GemmKernels<T>::kTileRows),
        depth_(is_gradient() ? Blocks(tiles(), kDepth) : Blocks(in_channels(), kDepth, kLine<T>)),
        columns_(out_channels(), kMostColumns, gemm_->panel) {
    const Index row_taps = is_gradient() ? depth_taps() : 1;
    balance(plan, {&rows_, &columns_}, groups() * product.shares * row_taps,
            static_cast<double>(weight_points()) * static_cast<double>(tiles()));
    tasks_ = {groups(), product.shares, row_taps * rows_.count(), columns_.count()};

    const Blocks& x_tiles = is_gradient() ? depth_ : rows_;
    const Blocks& x_channels = is_gradient() ? rows_ : depth_;
    left_ = points_in_rows<T>(x_tiles.longest(), x_channels.longest(), gemm_->panel);
    right_ = points_in_panels<T>(depth_.longest(), columns_.longest(), gemm_->panel);
    sums_ = points_in_rows<T>(rows_.longest(), columns_.longest(), gemm_->panel);
    a_rows_ = multiples(rows_.longest(), is_gradient() ? 1 : left_.tile_stride);
    a_depth_ = multiples(depth_.longest(), is_gradient() ? left_.tile_stride : 1);
    c_rows_ = multiples(rows_.longest(), sums_.tile_stride);

    using enum WeightBlocks::Direction;
    weights_ = WeightBlocks(product.w,
                            {Blocks(groups(), 1), columns_, x_channels, Blocks(depth_taps(), 1)},
                            is_gradient() ? write : read, dtype_of<T>(), plan.isa());
    if (shares_weights_) {
      shared_ = plan.temporary(
          Spec({groups(), columns_.count(), depth_slices(), right_.size()}, dtype_of<T>()));
    }
    const Index tasks = tasks_.product() * (shares_weights_ ? depth_slices() : 1);
    room_ = plan.worker_scratch<T>(weights_.room().count(), tasks);
    points_ = plan.worker_scratch<T>(
        left_.size() + sums_.size() + (shares_weights_ ? 0 : right_.size()), tasks_.product());
  }

  void operator()(const Run& run) const {
    if (shares_weights_) share_weights(run);
    parallel_for(run.context(), tasks_.product(),
                 [&](Index task, int worker) { compute(run, unravel(task, tasks_), worker); });
  }

 private:
  bool is_gradient() const { return product_.is_gradient; }
  Index groups() const { return product_.w.shape()[0]; }
  Index out_channels() const { return product_.w.shape()[1]; }
  Index in_channels() const { return product_.w.shape()[2]; }
  Index depth_taps() const { return product_.w.shape()[3]; }
  Index kernel_side() const { return product_.w.shape().back(); }
  Index output_side() const { return kWinogradSide + 1 - kernel_side(); }
  Index tiles() const { return product_.x.grid.count(); }
  Index weight_points() const {
    return part_of(product_.w.shape(), 0, 4).product() * kWinogradPoints;
  }
  Index depth_slices() const { return depth_.count() * (is_gradient() ? 1 : depth_taps()); }
  static Slice slice(const Blocks& blocks, Index index) {
    return {blocks[index % blocks.count()], index / blocks.count()};
  }

  using Kernel = typename WinogradKernels<T>::Kernel;
  using TileList = std::array<Tile, std::max(kMostRows, kDepth)>;

  /// Transforms some tiles and channels of x, y or dy. The channels are those of one group.
  void transform(const Run& run, Kernel* kernel, const Tiled& tensor, Index group,
                 const Block& tiles, const Slice& channels, const Points& layout, T* points,
                 const T* bias = nullptr) const {
    TileList list;
    const std::span listed = std::span(list).first(tiles.count);
    tensor.grid.list(tiles.first, channels.depth_tap, listed);
    const Index channel = group * (tensor.data.shape()[1] / groups()) + channels.first;
    kernel({run.data<T>(tensor.data) + channel, tensor.grid.row_stride(),
            tensor.grid.column_stride(), listed, channels.count, points, layout,
            bias != nullptr ? bias + channel : nullptr});
  }

  /// In `room`, a block of weights is one tile for each input channel.
  void transform_weights(Kernel* kernel, T* room, Index ins, Index outs, const Points& layout,
                         T* points) const {
    const Dims& strides = weights_.room().strides();
    const Index sign = product_.flipped ? -1 : 1;
    const Index corner = product_.flipped ? (kernel_side() - 1) * (strides[4] + strides[5]) : 0;
    TileList list;
    for (Index i = 0; i < ins; ++i) list[i] = {corner + i * strides[2], UINT8_MAX, UINT8_MAX};
    kernel({room, sign * strides[4], sign * strides[5], std::span(list).first(ins), outs, points,
            layout, nullptr});
  }

  void read_weights(const Run& run, Index group, const Slice& ins, const Block& outs, T* points,
                    int worker) const {
    T* const room = run.data(room_, worker);
    const Index tap = product_.flipped ? depth_taps() - 1 - ins.depth_tap : ins.depth_tap;
    weights_.copy(run, {Block{group, 1}, outs, ins, {tap, 1}}, room);
    transform_weights(kernels_->evaluate[kernel_side()], room, ins.count, outs.count, right_,
                      points);
  }

  void share_weights(const Run& run) const {
    const Shape blocks = part_of(shared_.shape(), 0, 3);
    parallel_for(run.context(), blocks.product(), [&](Index index, int worker) {
      const Dims block = unravel(index, blocks);
      read_weights(run, block[0], slice(depth_, block[2]), columns_[block[1]],
                   run.data<T>(shared_) + index * right_.size(), worker);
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

  void finish(const Run& run, const Block& tiles, const Block& channels) const {
    const TileGrid& grid = product_.y.grid;
    TileList list;
    grid.list(tiles.first, 0, std::span(list).first(tiles.count));
    for (const Tile& tile : std::span(list).first(tiles.count)) {
      std::array<Index, kLargestTile * kLargestTile> pixels;
      std::size_t count = 0;
      for (int i = 0; i < std::popcount(tile.rows); ++i) {
        for (int j = 0; j < std::popcount(tile.columns); ++j) {
          pixels[count++] = tile.offset + i * grid.row_stride() + j * grid.column_stride();
        }
      }
      product_.epilogue(run, {0, std::span(pixels).first(count), channels});
    }
  }

  void compute(const Run& run, const Dims& task, int worker) const {
    const Index group = task[0];
    const Slice rows = slice(rows_, task[2]);
    const Slice columns{columns_[task[3]]};
    T* const left = run.data(points_, worker);
    T* const sums = left + left_.size();
    T* right = sums + sums_.size();

    const auto [first, end] = share_of(depth_slices(), task[1], product_.shares);
    for (Index k = first; k < end; ++k) {
      const Slice depth = slice(depth_, k);
      if (is_gradient()) {
        transform(run, kernels_->interpolate, product_.x, group, depth, rows, left_, left);
        transform(run, kernels_->evaluate[output_side()], product_.y, group, depth, columns, right_,
                  right);
      } else {
        transform(run, kernels_->interpolate, product_.x, group, rows, depth, left_, left);
        if (shares_weights_) {
          right = run.data<T>(shared_) + shared_.offset({group, task[3], k, 0});
        } else {
          read_weights(run, group, depth, columns, right, worker);
        }
      }
      multiply(left, right, sums, {rows.count, columns.count, depth.count}, k > first);
    }

    if (is_gradient()) {
      T* const room = run.data(room_, worker);
      transform_weights(kernels_->project[kernel_side()], room, rows.count, columns.count, sums_,
                        sums);
      weights_.copy(run, {Block{group, 1}, columns, rows, {rows.depth_tap, 1}}, room, task[1]);
    } else {
      transform(run, kernels_->project[output_side()], product_.y, group, rows, columns, sums_,
                sums, run.data<T>(product_.bias));
      if (product_.epilogue)
        finish(run, rows, {group * out_channels() + columns.first, columns.count});
    }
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
  Points left_;
  Points right_;
  Points sums_;
  std::vector<Index> a_rows_;
  std::vector<Index> a_depth_;
  std::vector<Index> c_rows_;
  WeightBlocks weights_;
  /// The weights' points: [groups, blocks of columns, slices of depth, points].
  Buffer shared_;
  WorkerBuffer<T> room_;
  WorkerBuffer<T> points_;
};

}  // namespace

template <class T>
void add_winograd_steps(Planner& plan, const WinogradProduct& product) {
  plan.step(WinogradStep<T>(plan, product));
}

template void add_winograd_steps<float>(Planner&, const WinogradProduct&);
template void add_winograd_steps<double>(Planner&, const WinogradProduct&);

}  // namespace gradine
