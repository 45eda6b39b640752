#include "ops/deform_conv/cpu/backward.h"
#include "runtime/reduction.h"

namespace gradine::deform_conv {
namespace {

/// The weight gradient, (column matrix)ᵀ·dy. A task owns one tap of a band of channels, and samples
/// it block by block. Where that makes too few tasks, the blocks are shared out too, and each share
/// has a partial sum.
template <class T>
class WeightGradient : Operands<T> {
 public:
  WeightGradient(Planner& plan, const Operands<T>& operands)
      : Operands<T>(operands),
        blocks_(geometry, kDepth),
        bands_(ceil_div(geometry.channels, kBand)),
        shares_(std::clamp<Index>(kTasks / (geometry.taps() * bands_), 1,
                                  ceil_div(blocks_.count(), kShareBlocks))),
        sums_(plan.temporary(Spec({shares_, geometry.filters, geometry.group_channels(),
                                   geometry.rows.kernel, geometry.columns.kernel},
                                  dtype_of<T>(), "adecb"))),
        columns_(plan.worker_scratch<T>(blocks_.size() * kRowSize, tasks())),
        packed_dy_(plan.worker_scratch<T>(
            blocks_.size() *
                round_up(grouping.lanewise ? kBand : geometry.group_filters(), gemm.panel),
            tasks())),
        samples_(plan.worker_scratch<Sample<T>>(blocks_.size(), tasks())),
        channel_rows_(multiples(kBand, 1)),
        depth_(multiples(blocks_.size(), kRowSize)),
        dy_rows_(multiples(blocks_.size(), geometry.filters)),
        sum_rows_(multiples(kBand, geometry.filters)) {}

  /// [share, filter, channel, kernel row, kernel column]
  const Buffer& sums() const { return sums_; }

  void operator()(const Run& run) const {
    const Index work = blocks_.count() / shares_ * blocks_.size() *
                       std::min(kBand, geometry.channels) * (geometry.group_filters() + 4);
    parallel_items(run, tasks(), work, [&](Index task, int worker) {
      const Dims index = unravel(task, {shares_, bands_, geometry.taps()});
      sum(run, worker, index[0], index[1], index[2]);
    });
  }

 private:
  using Operands<T>::gemm;
  using Operands<T>::geometry;
  using Operands<T>::grouping;

  /// The most pixels in a block: whole tiles of rows within the GEMM's depth block.
  static constexpr Index kDepth = 4 * Blocks::kRows;
  /// The most channels in a band. A block of them is 120 KB in f32, which leaves L2 room for dy.
  static constexpr Index kBand = 128;
  /// A cache line more than a band, so that a column of a block spreads over all cache sets.
  static constexpr Index kRowSize = kBand + kCacheLine / sizeof(T);
  /// The blocks that make a partial sum worth writing and reading.
  static constexpr Index kShareBlocks = 2;

  Index tasks() const { return shares_ * bands_ * geometry.taps(); }

  void sum(const Run& run, int worker, Index share, Index band, Index tap) const {
    const Channels channels{band * kBand, std::min(geometry.channels, (band + 1) * kBand)};
    T* const sums = run.data<T>(sums_) + share * sums_.strides()[0] +
                    tap * geometry.group_channels() * geometry.filters;
    T* const columns = run.data(columns_, worker);
    T* const packed_dy = run.data(packed_dy_, worker);
    for (Index i = share; i < blocks_.count(); i += shares_) {
      const Block block = blocks_[i];
      this->sampler.gather(run, block, tap, channels, run.data(samples_, worker),
                           {columns, kRowSize});
      // `rows` channels from `channel` on, against `count` filters from `filter` on.
      const auto multiply = [&](Index channel, Index rows, Index filter, Index count) {
        gemm.pack(this->dy_of(run, block) + filter, dy_rows_.data(), block.count, count, packed_dy);
        gemm.multiply({.rows = rows,
                       .columns = count,
                       .depth = block.count,
                       .a = columns + channel - channels.begin,
                       .a_rows = channel_rows_.data(),
                       .a_depth = depth_.data(),
                       .b = packed_dy,
                       .b_panel_stride = block.count * gemm.panel,
                       .c = sums + channel % geometry.group_channels() * geometry.filters + filter,
                       .c_rows = sum_rows_.data(),
                       .accumulate = i != share,
                       .lanewise = grouping.lanewise});
      };
      if (grouping.lanewise) {
        multiply(channels.begin, 1, channels.begin, channels.count());
        continue;
      }
      channels.by_group(geometry.group_channels(), [&](Index group, Channels own) {
        multiply(own.begin, own.count(), group * geometry.group_filters(),
                 geometry.group_filters());
      });
    }
  }

  Blocks blocks_;
  Index bands_;
  Index shares_;
  Buffer sums_;
  WorkerBuffer<T> columns_;
  WorkerBuffer<T> packed_dy_;
  WorkerBuffer<Sample<T>> samples_;
  std::vector<Index> channel_rows_;
  std::vector<Index> depth_;
  std::vector<Index> dy_rows_;
  std::vector<Index> sum_rows_;
};

}  // namespace

template <class T>
void add_weight_gradient(Planner& plan, const Operands<T>& operands) {
  const WeightGradient<T> gradient(plan, operands);
  plan.step(gradient);
  add_reduction<T>(plan, Reduction::sum, gradient.sums(), {0}, plan.output(kDw));
}

template void add_weight_gradient(Planner&, const Operands<float>&);
template void add_weight_gradient(Planner&, const Operands<double>&);

}  // namespace gradine::deform_conv
