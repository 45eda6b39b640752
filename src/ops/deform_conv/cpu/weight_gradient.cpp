#include "cpu/gemm/driver.h"
#include "ops/deform_conv/cpu/backward.h"

namespace gradine::deform_conv {
namespace {

/// The weight gradient, (column matrix)ᵀ·dy, as a product for each tap. A task owns a band of
/// channels, and samples it block by block.
template <class T>
class WeightGradient : public gemm::Driver {
 public:
  WeightGradient(Planner& plan, const Operands<T>& operands, const Buffer& dw)
      : Driver(operands.kernel.is_scaled() ? operands.kernel
                                           : gemm::microkernel(dtype_of<T>(), plan.isa())),
        geometry_(operands.geometry),
        lanewise_(operands.grouping.lanewise),
        sampler_(operands.sampler),
        dy_(plan.converted(operands.dy, dtype_of<T>(), "nhwc")),
        blocks_(geometry_, kDepth),
        channel_rows_(multiples(kBand, 1)),
        depth_(multiples(blocks_.size(), kRowSize)),
        dy_rows_(multiples(blocks_.size(), geometry_.filters)),
        dw_rows_(multiples(kBand, geometry_.filters)) {
    using enum gemm::Form::Order;
    const Index groups = operands.grouping.groups;
    schedule(plan, {.batch = geometry_.taps(),
                    .groups = gemm::blocks_of_groups(groups, geometry_.group_channels()),
                    .rows = {Blocks(geometry_.group_channels(), kBand)},
                    .columns = {Blocks(geometry_.filters / groups,
                                       lanewise_ ? kBand : gemm::kGradientColumns, kernel().nr)},
                    .depth = {Blocks(blocks_.count(), 1), blocks_.size()},
                    .a = {along_lines},
                    .b = {along_lines},
                    .result = dw,
                    .sums_order = Dims{2, 3, 1, 0},
                    .lanewise = lanewise_});
    columns_ = worker_scratch<T>(plan, blocks_.size() * kRowSize);
  }

 private:
  /// The most pixels in a block: whole tiles of rows within the GEMM's depth block.
  static constexpr Index kDepth = PixelBlocks::kMost;
  /// The most channels in a band. A block of them is 120 KB in f32, which leaves L2 room for dy.
  static constexpr Index kBand = 128;
  /// A cache line more than a band, so that a column of a block spreads over all cache sets.
  static constexpr Index kRowSize = kBand + kCacheLine / sizeof(T);

  Channels band_of(const gemm::Task& task) const {
    if (lanewise_) return {task.columns.first, task.columns.first + task.columns.count};
    const Index first = task.groups.first * geometry_.group_channels() + task.rows.first;
    return {first, first + task.groups.count * task.rows.count};
  }
  Index filter_of(const gemm::Task& task) const {
    return (task.groups.first + task.group) * geometry_.group_filters() + task.columns.first;
  }

  gemm::Operand a(const gemm::Task& task) const override {
    const PixelBlock block = blocks_[task.depth.first];
    T* const columns = task.own(columns_);
    if (task.group == 0) {
      sampler_.gather(*task.run, block, task.matrix, band_of(task), {columns, kRowSize});
    }
    return {columns + task.group * task.rows.count, Offsets(channel_rows_).first(task.rows.count),
            Offsets(depth_).first(block.count)};
  }

  gemm::Operand b(const gemm::Task& task) const override {
    const PixelBlock block = blocks_[task.depth.first];
    return {.data = task.at(dy_, block.start * geometry_.filters + filter_of(task)),
            .depth = Offsets(dy_rows_).first(block.count)};
  }

  gemm::Result c(const gemm::Task& task) const override {
    const Index row = task.matrix * geometry_.group_channels() + task.rows.first;
    return {result_at(task, row * geometry_.filters + filter_of(task)), dw_rows_.data()};
  }

  Geometry geometry_;
  bool lanewise_;
  Sampler<T> sampler_;
  Buffer dy_;
  PixelBlocks blocks_;
  std::vector<Index> channel_rows_;
  std::vector<Index> depth_;
  std::vector<Index> dy_rows_;
  std::vector<Index> dw_rows_;
  WorkerBuffer<T> columns_;
};

}  // namespace

template <class T>
void add_weight_gradient(Planner& plan, const Operands<T>& operands) {
  const Buffer dw = plan.output(kDw, dtype_of<T>(), "hwio");
  gemm::Driver::add(plan, WeightGradient<T>(plan, operands, dw));
}

template void add_weight_gradient(Planner&, const Operands<float>&);
template void add_weight_gradient(Planner&, const Operands<double>&);

}  // namespace gradine::deform_conv
