// The weight gradient. Rows of the GEMM are taps by input channels, its columns are output
// channels, and its depth is pixels: in one step, the same pixel of KR images. A task sums in
// scratch, and then copies its block to dw.
#include "cpu/gemm/driver.h"
#include "ops/conv/cpu/implicit_gemm/implicit_gemm.h"
#include "ops/conv/cpu/patches.h"
#include "ops/conv/cpu/weight_blocks.h"

namespace gradine {
namespace {

class WeightsStep : public gemm::Driver {
 public:
  WeightsStep(Planner& plan, const gemm::Microkernel& microkernel, const WeightGradient& problem)
      : Driver(microkernel),
        shape_(problem.shape),
        x_(problem.x),
        dy_(problem.dy),
        ins_(shape_.in_channels,
             std::clamp<Index>(kMostRows / shape_.taps(), 16, gemm::kGradientRows)),
        outs_(shape_.out_channels, gemm::kGradientColumns, kernel().nr),
        groups_(ins_.count() > 1 ? Blocks(shape_.groups, 1)
                                 : gemm::blocks_of_groups(shape_.groups, shape_.in_channels)),
        patches_(shape_.window, x_, groups_.longest() * ins_.longest(), box_pixels(plan.isa()),
                 plan.isa(), kernel().kr),
        dy_pixels_(patches_, pixel_strides(dy_)),
        patch_taps_(patches_.tap_offsets()) {
    using enum gemm::Form::Order;
    schedule(plan, {.groups = groups_,
                    .rows = {ins_, shape_.taps()},
                    .columns = {outs_},
                    .depth = {Blocks(patches_.count(), 1), patches_.largest().pixels()},
                    .a = {along_lines, patches_.pitch_in_place()},
                    .b = {along_lines, patches_.boxes_are_ranges() ? dy_.shape()[1] : 0},
                    .result = problem.dw,
                    .sums_order = outputs_last(problem.dw)});
    blocks_ = WeightBlocks(
        gemm().result,
        {groups_, gemm().columns.blocks, gemm().rows.blocks, Blocks(shape_.window[0].kernel)},
        WeightBlocks::Direction::write, kernel().sums, plan.isa());
    sum_taps_ = tap_offsets(blocks_.scratch());
    sums_ = worker_scratch<std::byte>(plan, blocks_.scratch().size_bytes());
    patch_ = worker_scratch<std::byte>(plan, patches_.size_bytes());
    patch_rows_ = worker_scratch<Index>(plan, gemm().rows.longest());
    sum_rows_ = worker_scratch<Index>(plan, gemm().rows.longest());
  }

 private:
  /// 3 x 3 taps of 128 channels.
  static constexpr Index kMostRows = 1152;

  Index box_pixels(Isa isa) const {
    // A box is seldom more than one output deep.
    const auto& [depth, height, width] = shape_.window;
    const Index inputs = depth.kernel * std::min(height.stride, height.kernel) *
                         std::min(width.stride, width.kernel);
    return gemm::gradient_depth(kernel(), isa,
                                groups_.longest() * (inputs * ins_.longest() + outs_.longest()));
  }

  SpatialTile box_of(const gemm::Task& task) const { return patches_.box(task.depth.first); }
  const std::byte* x_of(const gemm::Task& task) const {
    return task.at(x_, task.groups.first * shape_.in_channels + task.rows.first);
  }
  Index dy_channel(const gemm::Task& task) const {
    return (task.groups.first + task.group) * shape_.out_channels + task.columns.first;
  }

  /// Writes the offset of each tap of each of the task's channels.
  static void list_rows(const gemm::Task& task, Offsets taps, Index channel_stride, Index* rows) {
    for (const Index tap : taps) {
      for (Index i = 0; i < task.rows.count; ++i) *rows++ = tap + i * channel_stride;
    }
  }

  gemm::Operand a(const gemm::Task& task) const override {
    const SpatialTile box = box_of(task);
    const Index ins = task.rows.count;
    if (task.group == 0) {
      if (task.begins) list_rows(task, patch_taps_, 1, task.own(patch_rows_));
      patches_.gather(x_of(task), box, task.groups.count * ins, task.own(patch_));
    }
    return {patches_.find(x_of(task), box, task.group * ins, task.own(patch_)),
            Offsets(task.own(patch_rows_), shape_.taps() * ins), patches_.positions(box)};
  }

  gemm::Operand b(const gemm::Task& task) const override {
    const SpatialTile box = box_of(task);
    return {.data = task.at(dy_, offset_of(box.first, pixel_strides(dy_)) + dy_channel(task)),
            .depth = dy_pixels_[box]};
  }

  gemm::Result c(const gemm::Task& task) const override {
    const Dims& strides = blocks_.scratch().strides();
    if (task.begins && task.group == 0) list_rows(task, sum_taps_, strides[2], task.own(sum_rows_));
    return {task.own(sums_) + task.group * strides[0] * size_of(kernel().sums),
            task.own(sum_rows_)};
  }

  void epilogue(const gemm::Task& task) const override {
    blocks_.copy(*task.run, {task.groups, task.columns, task.rows, {0, shape_.window[0].kernel}},
                 task.own(sums_), task.share);
  }

  void prefetch_operands(const gemm::Task& next, PrefetchQueue& queue) const override {
    const SpatialTile box = box_of(next);
    patches_.queue_prefetch(x_of(next), box, next.groups.count * next.rows.count, queue);
    queue_prefetch(*next.run, dy_, box, {dy_channel(next), next.groups.count * next.columns.count},
                   queue);
  }

  ConvShape shape_;
  Buffer x_;
  Buffer dy_;
  /// Before the driver has cut them finer.
  Blocks ins_;
  Blocks outs_;
  Blocks groups_;
  Patches patches_;
  PixelOffsets dy_pixels_;
  WeightBlocks blocks_;
  /// The offsets of the taps and of a task's rows, in its patch and in its sums.
  std::vector<Index> patch_taps_;
  std::vector<Index> sum_taps_;
  WorkerBuffer<Index> patch_rows_;
  WorkerBuffer<Index> sum_rows_;
  WorkerBuffer<std::byte> patch_;
  WorkerBuffer<std::byte> sums_;
};

}  // namespace

void ImplicitGemm::backward_weights(Planner& plan, const WeightGradient& problem) {
  gemm::Driver::add(plan,
                    WeightsStep(plan, gemm::microkernel(problem.x.dtype(), plan.isa()), problem));
}

void Int16Gemm::backward_weights(Planner& plan, const WeightGradient& problem) {
  gemm::Driver::add(plan, WeightsStep(plan, gemm::int16_microkernel(plan.isa()), problem));
}

}  // namespace gradine
