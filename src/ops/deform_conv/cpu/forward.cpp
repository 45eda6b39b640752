#include "cpu/engines/tile_copy.h"
#include "cpu/gemm/driver.h"
#include "ops/deform_conv/cpu/plan.h"
#include "ops/deform_conv/cpu/sampler.h"

namespace gradine::deform_conv {
namespace {

/// A task samples one block's rows of the column matrix in T, and multiplies them by the weights.
template <class T>
class Forward : public gemm::Driver {
 public:
  Forward(Planner& plan, const gemm::Microkernel& microkernel)
      : Driver(microkernel),
        geometry_(plan.signature()),
        grouping_(geometry_),
        blocks_(geometry_, PixelBlocks::kRows),
        sampler_(plan, true),
        narrow_(dtype_of<T>(), kernel().operands, false, plan.isa()),
        filters_(geometry_.filters / grouping_.groups),
        w_(plan, kernel(),
           {grouping_.groups, filters_, geometry_.group_channels(), geometry_.taps()}, {0, 1, 3, 2},
           1),
        bias_(plan.input(kBias, dtype_of<T>())),
        y_(plan.staging_buffer(plan.output(0), result_type(plan.output(0)), "nhwc")),
        // The spare cache line keeps the rows of a tile out of each other's cache sets.
        row_size_(checked_mul(geometry_.taps(), geometry_.channels) +
                  kCacheLine / narrow_.to_size()),
        column_rows_(multiples(blocks_.size(), row_size_)),
        y_rows_(multiples(blocks_.size(), geometry_.filters)),
        depth_(nested(multiples(geometry_.taps(), geometry_.channels),
                      multiples(geometry_.group_channels(), 1))) {
    schedule(plan, {.groups = Blocks(grouping_.groups),
                    .rows = {Blocks(blocks_.count(), 1), blocks_.size()},
                    .columns = {Blocks(filters_, round_up(filters_, kernel().nr), kernel().nr)},
                    .depth = {Blocks(std::ssize(depth_))},
                    .b = {gemm::Form::Order::packed},
                    .result = y_,
                    .lanewise = grouping_.lanewise});
    columns_ =
        worker_scratch<std::byte>(plan, checked_mul(blocks_.size(), row_size_ * narrow_.to_size()));
    wide_tap_ =
        worker_scratch<T>(plan, narrow_.only_moves() ? 0 : blocks_.size() * geometry_.channels);
  }

  const Buffer& result() const { return y_; }

 private:
  DType result_type(const Buffer& y) const {
    return y.dtype() == kernel().operands && !y.accumulates() ? y.dtype() : kernel().sums;
  }

  void sample(const gemm::Task& task, const PixelBlock& block, Index tap) const {
    const Index channels = geometry_.channels;
    std::byte* const to = task.own(columns_) + tap * channels * narrow_.to_size();
    const Rows<T> rows = narrow_.only_moves() ? Rows<T>{reinterpret_cast<T*>(to), row_size_}
                                              : Rows<T>{task.own(wide_tap_), channels};
    sampler_.gather(*task.run, block, tap, {0, channels}, rows);
    if (narrow_.only_moves()) return;
    for (Index i = 0; i < block.count; ++i) {
      narrow_.run(reinterpret_cast<const std::byte*>(rows.data + i * channels),
                  to + column_rows_[i] * narrow_.to_size(), channels, false);
    }
  }

  gemm::Operand a(const gemm::Task& task) const override {
    const PixelBlock block = blocks_[task.rows.first];
    for (Index tap = 0; task.group == 0 && tap < geometry_.taps(); ++tap) sample(task, block, tap);
    const Index channel =
        grouping_.lanewise ? task.columns.first : task.group * geometry_.group_channels();
    return {task.own(columns_) + channel * narrow_.to_size(),
            Offsets(column_rows_).first(block.count), depth_};
  }

  gemm::Operand b(const gemm::Task& task) const override {
    return w_.from(*task.run, {task.group}, task.columns.first);
  }

  gemm::Result c(const gemm::Task& task) const override {
    const Index filter = task.group * filters_ + task.columns.first;
    return {task.at(y_, blocks_[task.rows.first].start * geometry_.filters + filter),
            y_rows_.data(), task.at(bias_, filter), y_.dtype() != kernel().sums};
  }

  Geometry geometry_;
  Grouping grouping_;
  PixelBlocks blocks_;
  Sampler<T> sampler_;
  /// From samples to the microkernel's operands.
  TileCopy narrow_;
  /// Those of a group.
  Index filters_;
  PackedWeights w_;
  Buffer bias_;
  Buffer y_;
  Index row_size_;
  std::vector<Index> column_rows_;
  std::vector<Index> y_rows_;
  std::vector<Index> depth_;
  WorkerBuffer<std::byte> columns_;
  WorkerBuffer<T> wide_tap_;
};

}  // namespace

template <class T>
void plan_forward(Planner& plan, const gemm::Microkernel& kernel) {
  gemm::unless_masked(plan, kernel, {plan.input(kW)}, [&](const gemm::Microkernel& chosen) {
    const Forward<T> step(plan, chosen);
    plan.step(step);
    plan.copy(step.result(), plan.output(0));
  });
}

template void plan_forward<float>(Planner&, const gemm::Microkernel&);
template void plan_forward<double>(Planner&, const gemm::Microkernel&);

}  // namespace gradine::deform_conv
