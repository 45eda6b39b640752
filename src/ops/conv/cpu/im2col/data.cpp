// The forward pass and the data gradient. Rows of the GEMM are output channels, its columns are
// pixels, and its depth is input channels by taps.
#include "core/geometry.h"
#include "ops/conv/cpu/im2col/im2col.h"
#include "ops/conv/cpu/implicit_gemm/implicit_gemm.h"
#include "ops/conv/cpu/patches.h"

namespace gradine {
namespace {

template <class T>
class Im2colStep {
 public:
  Im2colStep(Planner& plan, const Correlation& problem)
      : problem_(problem),
        gemm_(&GemmKernels<T>::get(plan.isa())),
        copy_(&CopyKernels::get(plan.isa())),
        taps_(taps_a_product(problem.w)),
        outs_(problem.out_channels(), kBlockChannels),
        ins_(problem.in_channels(), kDepth / taps_, gemm_->lanes),
        patches_(problem.window, problem.x, ins_.longest(), kBoxPixels,
                 Patches::Reads::along_channels, plan.isa()),
        y_pixels_(patches_, pixel_strides(problem.y)),
        patch_taps_(patches_.tap_offsets()),
        w_taps_(tap_offsets(problem.w)),
        width_(round_up(patches_.largest().pixels(), gemm_->lanes)) {
    if (problem.flipped) std::ranges::reverse(patch_taps_);
    balance(plan, {&outs_}, patches_.count(),
            static_cast<double>(problem.w.count()) * static_cast<double>(width_));
    tasks_ = {patches_.count(), outs_.count()};

    w_rows_ = multiples(outs_.longest(), problem.w.strides()[1]);
    w_depth_ = channels_by_taps(ins_.longest(), problem.w.strides()[2],
                                std::span(w_taps_).first(std::min(taps_, std::ssize(w_taps_))));
    channel_bytes_ = multiples(ins_.longest(), taps_ * gemm_->panel * kCell);
    sum_rows_ = multiples(outs_.longest(), width_);
    sum_bytes_ = multiples(outs_.longest(), width_ * kCell);

    patch_ = plan.worker_scratch<T>(patches_.size(), tasks_.product());
    panels_ = plan.worker_scratch<T>(std::ssize(w_depth_) * round_up(width_, gemm_->panel),
                                     tasks_.product());
    sums_ = plan.worker_scratch<T>(outs_.longest() * width_, tasks_.product());
    pixel_bytes_ = plan.worker_scratch<Index>(width_, tasks_.product());
  }

  void operator()(const Run& run) const {
    parallel_for(run.context(), tasks_.product(),
                 [&](Index task, int worker) { compute(run, unravel(task, tasks_), worker); });
  }

 private:
  static constexpr Index kCell = sizeof(T);
  /// That of one product, whose B stays in L2.
  static constexpr Index kDepth = 2 * GemmKernels<T>::kDepthBlock;

  static Lines<const std::byte> from(const T* data, const Index* bytes) {
    return {reinterpret_cast<const std::byte*>(data), bytes};
  }
  static Lines<std::byte> to(T* data, const Index* bytes) {
    return {reinterpret_cast<std::byte*>(data), bytes};
  }

  /// The bytes to each column's pixel. Columns past the last repeat it, to make whole vectors.
  std::span<const Index> list_columns(const Run& run, std::span<const Index> pixels,
                                      int worker) const {
    const std::span bytes(run.data(pixel_bytes_, worker),
                          round_up(std::ssize(pixels), gemm_->lanes));
    for (std::size_t i = 0; i < bytes.size(); ++i)
      bytes[i] = pixels[std::min(i, pixels.size() - 1)] * kCell;
    return bytes;
  }

  /// The GEMM's B for some channels of a patch, and the taps of one product.
  void lay_out(const T* patch, Index channels, Index first_tap, std::span<const Index> columns,
               T* panels) const {
    const Index panel = gemm_->panel;
    for (Index first = 0; first < std::ssize(columns); first += panel) {
      for (Index tap = 0; tap < taps_; ++tap) {
        copy_->transpose(from(patch + patch_taps_[first_tap + tap], &columns[first]),
                         to(panels + first * channels * taps_ + tap * panel, channel_bytes_.data()),
                         channels, std::min(panel, std::ssize(columns) - first), kCell);
      }
    }
  }

  void add_products(const Run& run, const SpatialTile& box, const Block& outs, T* sums,
                    int worker) const {
    const auto columns =
        list_columns(run, std::span(patches_.positions(box), box.pixels()), worker);
    T* const panels = run.data(panels_, worker);
    for (Index k = 0; k < ins_.count(); ++k) {
      const Block ins = ins_[k];
      const T* const patch = patches_.gather(run.data<T>(problem_.x) + ins.first, box, ins.count,
                                             run.data(patch_, worker));
      const Index filters = problem_.w.offset({0, outs.first, ins.first, 0, 0, 0});
      for (Index tap = 0; tap < std::ssize(w_taps_); tap += taps_) {
        lay_out(patch, ins.count, tap, columns, panels);
        gemm_->multiply({.rows = outs.count,
                         .columns = std::ssize(columns),
                         .depth = ins.count * taps_,
                         .a = run.data<T>(problem_.w) + filters + w_taps_[tap],
                         .a_rows = w_rows_.data(),
                         .a_depth = w_depth_.data(),
                         .b = panels,
                         .b_panel_stride = ins.count * taps_ * gemm_->panel,
                         .c = sums,
                         .c_rows = sum_rows_.data(),
                         .accumulate = true});
      }
    }
  }

  void compute(const Run& run, const Dims& task, int worker) const {
    const SpatialTile box = patches_.box(task[0]);
    const Block outs = outs_[task[1]];
    T* const sums = run.data(sums_, worker);
    const T* const bias = run.data<T>(problem_.bias);
    for (Index i = 0; i < outs.count; ++i) {
      std::fill_n(sums + sum_rows_[i], width_, bias != nullptr ? bias[outs.first + i] : T{0});
    }
    // A phase of a data gradient may have no taps.
    if (!w_taps_.empty()) add_products(run, box, outs, sums, worker);

    const Index origin = offset_of(box.first, pixel_strides(problem_.y));
    const auto pixels = list_columns(run, y_pixels_[box], worker);
    copy_->transpose(from(sums, sum_bytes_.data()),
                     to(run.data<T>(problem_.y) + origin + outs.first, pixels.data()), box.pixels(),
                     outs.count, kCell);
    if (problem_.epilogue) problem_.epilogue(run, {task[0], y_pixels_[box], outs, origin});
  }

  Correlation problem_;
  const GemmKernels<T>* gemm_;
  const CopyKernels* copy_;
  /// Those of one product.
  Index taps_;
  Blocks outs_;
  Blocks ins_;
  Patches patches_;
  PixelOffsets y_pixels_;
  std::vector<Index> patch_taps_;
  std::vector<Index> w_taps_;
  /// The columns of the largest box.
  Index width_;
  /// Boxes, blocks of output channels.
  Shape tasks_;
  std::vector<Index> w_rows_;
  std::vector<Index> w_depth_;
  /// To each input channel's first row in a panel.
  std::vector<Index> channel_bytes_;
  std::vector<Index> sum_rows_;
  std::vector<Index> sum_bytes_;
  WorkerBuffer<T> patch_;
  WorkerBuffer<T> panels_;
  WorkerBuffer<T> sums_;
  WorkerBuffer<Index> pixel_bytes_;
};

}  // namespace

template <class T>
void Im2colConv<T>::forward(Planner& plan, const Correlation& problem) {
  plan.step(Im2colStep<T>(plan, problem));
}

template <class T>
void Im2colConv<T>::backward_data(Planner& plan, const Correlation& problem) {
  for (const Correlation& phase : phases_of(problem)) forward(plan, phase);
}

template void Im2colConv<float>::forward(Planner&, const Correlation&);
template void Im2colConv<double>::forward(Planner&, const Correlation&);
template void Im2colConv<float>::backward_data(Planner&, const Correlation&);
template void Im2colConv<double>::backward_data(Planner&, const Correlation&);

}  // namespace gradine
