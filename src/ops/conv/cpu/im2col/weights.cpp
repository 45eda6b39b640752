// The weight gradient. Rows of the GEMM are output channels, its depth is pixels, and its columns
// are the rest of dw in the order of memory, so that it writes dw in place. In `oihw` those are
// input channels by taps. In `ohwi` they are input channels, and each tap is a group of its own.
#include "cpu/gemm/driver.h"
#include "ops/conv/cpu/im2col/im2col.h"
#include "ops/conv/cpu/patches.h"

namespace gradine {
namespace {

class Im2colWeightsStep : public gemm::Driver {
 public:
  /// `dy` has each channel's pixels side by side.
  Im2colWeightsStep(Planner& plan, const WeightGradient& problem)
      : Driver(gemm::microkernel(problem.x.dtype(), plan.isa())),
        problem_(problem),
        taps_(has_taps_innermost(problem.dw) ? problem.shape.taps() : 1),
        ins_(problem.shape.in_channels, gemm::kShallowGradientColumns / taps_, kernel().nr),
        patches_(problem.shape.window, problem.x, ins_.longest(), gemm::kBlockRows, plan.isa()),
        dy_pixels_(patches_, pixel_strides(problem.dy)),
        patch_taps_(patches_.tap_offsets()),
        dw_taps_(tap_offsets(problem.dw)),
        patch_columns_(nested(multiples(ins_.longest(), 1), Offsets(patch_taps_).first(taps_))),
        dy_rows_(multiples(problem.shape.out_channels, problem.dy.strides()[1])),
        dw_rows_(multiples(problem.shape.out_channels, problem.dw.strides()[1])) {
    using enum gemm::Form::Order;
    const Buffer& dw = problem.dw;
    schedule(plan,
             {.groups = Blocks(problem.shape.taps() / taps_),
              .rows = {Blocks(problem.shape.out_channels)},
              .columns = {ins_, taps_},
              .depth = {Blocks(patches_.count(), 1), patches_.largest().pixels()},
              .b = {taps_ == 1 ? along_lines : scattered},
              .result = dw,
              .accumulates = dw.accumulates(),
              .cold_pitch = dw.size_bytes() >= gemm::kColdGradientBytes ? dw.strides()[1] : 0});
    patch_ = worker_scratch<std::byte>(plan, patches_.size_bytes());
  }

 private:
  gemm::Operand a(const gemm::Task& task) const override {
    const Buffer& dy = problem_.dy;
    const SpatialTile box = patches_.box(task.depth.first);
    return {task.at(dy, dy_rows_[task.rows.first] + offset_of(box.first, pixel_strides(dy))),
            Offsets(dy_rows_).first(task.rows.count), dy_pixels_[box]};
  }

  gemm::Operand b(const gemm::Task& task) const override {
    const SpatialTile box = patches_.box(task.depth.first);
    const std::byte* const x = task.at(problem_.x, task.columns.first);
    if (task.group == 0) patches_.gather(x, box, task.columns.count, task.own(patch_));
    return {patches_.find(x, box, patch_taps_[task.group], task.own(patch_)),
            Offsets(patch_columns_).first(task.columns.count * taps_), patches_.positions(box)};
  }

  gemm::Result c(const gemm::Task& task) const override {
    const Index first = problem_.dw.offset({0, task.rows.first, task.columns.first, 0, 0, 0});
    return {task.at(problem_.dw, first + dw_taps_[task.group]), dw_rows_.data()};
  }

  WeightGradient problem_;
  /// Those among the columns.
  Index taps_;
  Blocks ins_;
  Patches patches_;
  PixelOffsets dy_pixels_;
  std::vector<Index> patch_taps_;
  std::vector<Index> dw_taps_;
  std::vector<Index> patch_columns_;
  std::vector<Index> dy_rows_;
  std::vector<Index> dw_rows_;
  WorkerBuffer<std::byte> patch_;
};

}  // namespace

void add_im2col_gradient(Planner& plan, const WeightGradient& problem) {
  const auto& [shape, x, dy, dw] = problem;
  const Buffer planes = plan.converted(dy, dy.dtype(), Layout::ordered({1, 0, 2, 3, 4}));
  plan.step(Im2colWeightsStep(plan, {shape, x, planes, dw}));
}

}  // namespace gradine
