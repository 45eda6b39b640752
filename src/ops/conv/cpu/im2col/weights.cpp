// The weight gradient. Rows of the GEMM are output channels, its depth is pixels, and its columns
// are the rest of dw in the order of memory, so that it writes dw in place.
#include "core/cache.h"
#include "core/geometry.h"
#include "ops/conv/cpu/im2col/im2col.h"
#include "ops/conv/cpu/implicit_gemm/implicit_gemm.h"
#include "ops/conv/cpu/patches.h"

namespace gradine {
namespace {

template <class T>
class Im2colWeightsStep {
 public:
  /// `dy` has each channel's pixels side by side.
  Im2colWeightsStep(Planner& plan, const WeightGradient& problem)
      : problem_(problem),
        gemm_(&GemmKernels<T>::get(plan.isa())),
        taps_(taps_a_product(problem.dw)),
        ins_(problem.shape.in_channels, kMostColumns / taps_, gemm_->panel),
        outs_(problem.shape.out_channels),
        patches_(problem.shape.window, problem.x, ins_.longest(), kBoxPixels,
                 Patches::Reads::along_channels, plan.isa()),
        dy_pixels_(patches_, pixel_strides(problem.dy)),
        patch_taps_(patches_.tap_offsets()),
        dw_taps_(tap_offsets(problem.dw)),
        non_temporal_(!platform::cpu().few_line_buffers && patches_.count() == 1 &&
                      !problem.dw.accumulates() &&
                      problem.shape.in_channels * sizeof(T) % kCacheLine == 0 &&
                      streams_across(problem.dw.strides()[1] * sizeof(T)) &&
                      problem.dw.size_bytes() >= kStreamedBytes) {
    balance(plan, {&ins_, &outs_}, 1, problem.shape.flops() / 2);
    tasks_ = {ins_.count(), outs_.count()};

    dw_rows_ = multiples(outs_.longest(), problem.dw.strides()[1]);
    dy_rows_ = multiples(outs_.longest(), problem.dy.strides()[1]);
    patch_columns_ = channels_by_taps(ins_.longest(), 1, std::span(patch_taps_).first(taps_));
    patch_ = plan.worker_scratch<T>(patches_.size(), tasks_.product());
    panels_ = plan.worker_scratch<T>(patches_.largest().pixels() * std::ssize(patch_columns_),
                                     tasks_.product());
  }

  void operator()(const Run& run) const {
    parallel_for(run.context(), tasks_.product(),
                 [&](Index task, int worker) { compute(run, unravel(task, tasks_), worker); });
  }

 private:
  /// Those of one product: rows of dw that are long enough for the hardware to follow, from a B
  /// that stays in L2.
  static constexpr Index kMostColumns = 320;
  /// Over so short a sum, the GEMM would wait for a dw that no L2 keeps.
  static constexpr Index kStreamedBytes = 1 << 20;

  /// The GEMM's B, from a patch at the product's first tap.
  void lay_out(const T* patch, const SpatialTile& box, Index columns, T* panels) const {
    const std::span positions(patches_.positions(box), box.pixels());
    if (taps_ == 1) return gemm_->pack(patch, positions.data(), box.pixels(), columns, panels);
    const Index panel = gemm_->panel;
    for (Index first = 0; first < columns; first += panel) {
      for (const Index position : positions) {
        for (Index j = first; j < first + panel; ++j) {
          *panels++ = j < columns ? patch[position + patch_columns_[j]] : T{0};
        }
      }
    }
  }

  void compute(const Run& run, const Dims& task, int worker) const {
    const auto& [shape, x, dy, dw] = problem_;
    const Block ins = ins_[task[0]];
    const Block outs = outs_[task[1]];
    T* const filters = run.data<T>(dw) + dw.offset({0, outs.first, ins.first, 0, 0, 0});
    const T* const planes = run.data<T>(dy) + outs.first * dy.strides()[1];
    T* const panels = run.data(panels_, worker);
    for (Index index = 0; index < patches_.count(); ++index) {
      const SpatialTile box = patches_.box(index);
      const T* const patch =
          patches_.gather(run.data<T>(x) + ins.first, box, ins.count, run.data(patch_, worker));
      for (Index tap = 0; tap < shape.taps(); tap += taps_) {
        lay_out(patch + patch_taps_[tap], box, ins.count * taps_, panels);
        gemm_->multiply({.rows = outs.count,
                         .columns = ins.count * taps_,
                         .depth = box.pixels(),
                         .a = planes + offset_of(box.first, pixel_strides(dy)),
                         .a_rows = dy_rows_.data(),
                         .a_depth = dy_pixels_[box].data(),
                         .b = panels,
                         .b_panel_stride = box.pixels() * gemm_->panel,
                         .c = filters + dw_taps_[tap],
                         .c_rows = dw_rows_.data(),
                         .accumulate = index > 0 || dw.accumulates(),
                         .non_temporal = non_temporal_ && past_line(filters) == 0});
      }
    }
  }

  WeightGradient problem_;
  const GemmKernels<T>* gemm_;
  /// Those of one product.
  Index taps_;
  Blocks ins_;
  Blocks outs_;
  Patches patches_;
  PixelOffsets dy_pixels_;
  std::vector<Index> patch_taps_;
  std::vector<Index> dw_taps_;
  bool non_temporal_;
  /// Blocks of input channels, and of output channels.
  Shape tasks_;
  std::vector<Index> dw_rows_;
  std::vector<Index> dy_rows_;
  std::vector<Index> patch_columns_;
  WorkerBuffer<T> patch_;
  WorkerBuffer<T> panels_;
};

}  // namespace

template <class T>
void Im2colConv<T>::backward_weights(Planner& plan, const WeightGradient& problem) {
  const auto& [shape, x, dy, dw] = problem;
  const Buffer planes = plan.converted(dy, dtype_of<T>(), Layout::ordered({1, 0, 2, 3, 4}));
  plan.step(Im2colWeightsStep<T>(plan, {shape, x, planes, dw}));
}

template void Im2colConv<float>::backward_weights(Planner&, const WeightGradient&);
template void Im2colConv<double>::backward_weights(Planner&, const WeightGradient&);

}  // namespace gradine
