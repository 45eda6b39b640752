// Winograd's weight gradient.
#include "ops/conv/cpu/winograd/gradient_guard.h"
#include "ops/conv/cpu/winograd/step.h"

namespace gradine {
namespace {

template <class T>
class WinogradWeightsStep : WinogradStep<T> {
  using Base = WinogradStep<T>;
  using Base::operands, Base::slice, Base::filters_in, Base::transform, Base::transform_weights,
      Base::multiply, Base::product_, Base::kernels_, Base::rows_, Base::depth_, Base::columns_,
      Base::tasks_, Base::left_, Base::right_, Base::sums_, Base::weights_, Base::scratch_;

 public:
  WinogradWeightsStep(Planner& plan, const WinogradProduct& product)
      : Base(plan, product),
        guard_(plan, product,
               {rows_.longest(), columns_.longest(),
                ceil_div(depth_.count(), product.shares) * depth_.longest()},
               tasks_.product()) {}

  void operator()(const Run& run) const {
    parallel_for(run.context(), tasks_.product(),
                 [&](Index task, int worker) { compute(run, unravel(task, tasks_), worker); });
  }

 private:
  /// Goes by input channels, so that the guard finds their entries in L1.
  void project(const Run& run, const GradientBlock<T>& block, int worker) const {
    std::array<typename GradientGuard<T>::Doubt, kMostWinogradRows> doubts;
    std::size_t count = 0;
    OwnTerms<T> terms = guard_.terms_of(run, block, worker);
    for (Index in = 0; in < block.ins.count; ++in) {
      alignas(kCacheLine) std::array<T, kMostWinogradColumns> peaks{};
      transform_weights(kernels_->project[product_.kernel_side()],
                        block.entries.data + in * block.entries.in_stride, 1, block.outs.count,
                        sums_, block.sums + in * sums_.tile_stride, {peaks.data()});
      doubts[count] = guard_.check(block, terms, in, peaks.data());
      if (doubts[count].panels.any()) ++count;
    }
    guard_.recompute(run, block, std::span(doubts).first(count), worker);
  }

  void compute(const Run& run, const Dims& task, int worker) const {
    const Index group = task[0];
    const WinogradSlice ins = slice(rows_, task[2]);
    const WinogradSlice outs{columns_[task[3]]};
    const auto points = operands(run, worker);
    alignas(kCacheLine) std::array<T, kMostWinogradRows> x_peaks{};
    alignas(kCacheLine) std::array<T, kMostWinogradColumns> dy_peaks{};

    const auto [first, end] = share_of(depth_.count(), task[1], product_.shares);
    Block share{depth_[first].first, 0};
    for (Index k = first; k < end; ++k) {
      const Block tiles = depth_[k];
      transform(run, kernels_->interpolate, product_.x, group, tiles, ins, left_, points.left,
                {x_peaks.data()});
      transform(run, kernels_->evaluate[product_.output_side()], product_.y, group, tiles, outs,
                right_, points.right, {dy_peaks.data()});
      multiply(points, {ins.count, outs.count, tiles.count}, k > first);
      share.count += tiles.count;
    }
    T* const scratch = run.data(scratch_, worker);
    project(run,
            {.group = group,
             .tiles = share,
             .ins = ins,
             .outs = outs,
             .entries = filters_in(scratch, ins.count, outs.count),
             .x_peaks = x_peaks.data(),
             .dy_peaks = dy_peaks.data(),
             .patches = points.left,
             .panels = points.right,
             .sums = points.sums},
            worker);
    weights_.copy(run, {Block{group, 1}, outs, ins, {ins.depth_tap, 1}}, scratch, task[1]);
  }

  GradientGuard<T> guard_;
};

}  // namespace

template <class T>
void add_winograd_gradient(Planner& plan, const WinogradProduct& product) {
  plan.step(WinogradWeightsStep<T>(plan, product));
}

template void add_winograd_gradient<float>(Planner&, const WinogradProduct&);
template void add_winograd_gradient<double>(Planner&, const WinogradProduct&);

}  // namespace gradine
