// Winograd's weight gradient.
#include "ops/conv/cpu/winograd/gradient_guard.h"
#include "ops/conv/cpu/winograd/step.h"

namespace gradine {
namespace {

/// Goes by input channels, so that the guard finds their entries in L1.
template <class T>
void project(const Run& run, const WinogradStep<T>& step, const GradientGuard<T>& guard,
             const GradientBlock<T>& block, int worker) {
  std::array<typename GradientGuard<T>::Doubt, kMostWinogradRows> doubts;
  std::size_t count = 0;
  OwnTerms<T> terms = guard.terms_of(run, block, worker);
  for (Index in = 0; in < block.ins.count; ++in) {
    alignas(kCacheLine) std::array<T, kMostWinogradColumns> peaks{};
    step.transform_weights(step.weight_kernels.project,
                           block.entries.data + in * block.entries.in_stride, 1, block.outs.count,
                           step.sums_layout, block.sums + in * step.sums_layout.tile_stride,
                           {peaks.data()});
    doubts[count] = guard.check(block, terms, in, peaks.data());
    if (doubts[count].panels.any()) ++count;
  }
  guard.recompute(run, block, std::span(doubts).first(count), worker);
}

template <class T>
void compute(const Run& run, const WinogradStep<T>& step, const GradientGuard<T>& guard,
             const Dims& task, int worker) {
  const Index group = task[0];
  const WinogradSlice ins = slice_at(step.rows, task[2]);
  const WinogradSlice outs{step.columns[task[3]]};
  const auto points = step.operands(run, worker);
  alignas(kCacheLine) std::array<T, kMostWinogradRows> x_peaks{};
  alignas(kCacheLine) std::array<T, kMostWinogradColumns> dy_peaks{};

  T* const scratch = run.data(step.weight_scratch, worker);
  const auto [first, end] = share_of(step.depth.count(), task[1], step.product.shares);
  GradientBlock<T> block{.group = group,
                         .tiles = {step.depth[first].first, 0},
                         .ins = ins,
                         .outs = outs,
                         .entries = step.filters_in(scratch, ins.count, outs.count),
                         .x_peaks = x_peaks.data(),
                         .dy_peaks = dy_peaks.data(),
                         .patches = points.left,
                         .panels = points.right,
                         .sums = points.sums};
  for (Index k = first; k < end; ++k) {
    const TileBlock tiles = guard.without_empty(run, block, step.depth[k]);
    block.tiles.count += tiles.count;
    if (tiles.kept() == 0 && k > first) continue;
    typename WinogradStep<T>::Upcoming upcoming;
    if (k + 1 < step.depth.count())
      step.look_ahead(run, step.depth[k + 1], step.product.points(), upcoming);
    for (const WinogradPhase& phase : step.product.phases) {
      step.interpolate(run, {phase, group, tiles, ins}, points.left, {block.x_peaks});
      step.evaluate(run, {phase, group, tiles, outs}, points.right, {block.dy_peaks});
      step.multiply(phase, points, {ins.count, outs.count, tiles.kept()}, k > first, upcoming);
    }
  }
  project(run, step, guard, block, worker);
  step.weights.copy(run, {Block{group, 1}, outs, ins, {ins.depth_tap, 1}}, scratch, task[1]);
}

}  // namespace

template <class T>
void add_winograd_gradient(Planner& plan, const WinogradProduct& product) {
  const WinogradStep<T> step(plan, product);
  const Index tiles = ceil_div(step.depth.count(), product.shares) * step.depth.longest();
  const GradientGuard<T> guard(plan, product,
                               {step.rows.longest(), step.columns.longest(), tiles,
                                step.left_layout.count * step.depth.longest()},
                               step.tasks.product());
  plan.step([=](const Run& run) {
    parallel_for(run.context(), step.tasks.product(), [&](Index task, int worker) {
      compute(run, step, guard, unravel(task, step.tasks), worker);
    });
  });
}

template void add_winograd_gradient<float>(Planner&, const WinogradProduct&);
template void add_winograd_gradient<double>(Planner&, const WinogradProduct&);

}  // namespace gradine
