#include "ops/conv/grouped.h"

#include "ops/conv/grouped_sweep.h"
#include "ops/reduction.h"

namespace gradine {
namespace {

/// Pixels in one f32 sum of the weight gradient. Its error is then about 1e-6.
constexpr Index kMostPixelsAShare = 4096;

template <class T>
ChannelLines lines_of(const Planner& plan, const Buffer& w) {
  return {w, kLineChannels<T>, GroupedKernels<T>::get(plan.isa()).lanes};
}

template <class T>
void add_sweep(Planner& plan, Correlation problem, ConvPass pass) {
  if (problem.w.dtype() != dtype_of<T>()) problem.w = plan.converted(problem.w, dtype_of<T>());
  const ChannelLines lines = lines_of<T>(plan, problem.w);
  const Buffer y = problem.y;
  problem.x = lines.aligned(plan, problem.x);
  problem.bias = lines.readable(plan, problem.bias);
  problem.y = lines.writable(plan, y);

  Sweep<T> sweep(plan, lines, problem,
                 pass == ConvPass::forward ? std::vector{problem} : phases_of(problem));
  sweep.share_out(plan, sweep.bands());
  const Buffer packed = plan.temporary(Spec({sweep.packed_size()}, dtype_of<T>()));
  plan.step([packed, sweep = std::move(sweep)](const Run& run) {
    sweep.pack(run, run.data<T>(packed));
    sweep.correlate(run, run.data<T>(packed));
  });
  plan.copy(problem.y, y);
}

}  // namespace

template <class T>
std::string_view GroupedConv<T>::declines(const ConvShape& shape, ConvPass, Precision) {
  if (shape.groups == 1) return "it needs several groups";
  if (shape.x_shape().product() == 0 || shape.y_shape().product() == 0) return "it needs data";
  if (std::max(shape.in_channels, shape.out_channels) > 16) return "its groups are too wide";
  return {};
}

template <class T>
void GroupedConv<T>::forward(Planner& plan, const Correlation& problem) {
  add_sweep<T>(plan, problem, ConvPass::forward);
}

template <class T>
void GroupedConv<T>::backward_data(Planner& plan, const Correlation& problem) {
  add_sweep<T>(plan, problem, ConvPass::backward_data);
}

template <class T>
void GroupedConv<T>::backward_weights(Planner& plan, const WeightGradient& problem) {
  const Buffer dw = plan.stand_in(problem.dw, dtype_of<T>());
  const ChannelLines lines = lines_of<T>(plan, dw);
  const Correlation whole{problem.shape.window,
                          lines.aligned(plan, problem.x),
                          dw,
                          {},
                          lines.readable(plan, problem.dy)};
  Sweep<T> sweep(plan, lines, whole, {whole});

  // Each share's sums are cleared, written and read again, so they stay a small part of the data.
  const Index affordable = (whole.x.count() + whole.y.count()) / 16 / sweep.packed_size();
  const Index needed = ceil_div(sweep.bands() * sweep.band_pixels(), kMostPixelsAShare);
  const Index shares = std::min(std::max(std::min(affordable, kConvTasks), needed), sweep.bands());
  sweep.share_out(plan, shares);

  const Buffer sums = plan.temporary(Spec({shares, sweep.packed_size()}, dtype_of<T>()));
  const Buffer total = plan.temporary(Spec({sweep.packed_size()}, dtype_of<T>()));
  const auto shared = std::make_shared<const Sweep<T>>(std::move(sweep));
  plan.step([=](const Run& run) { shared->weight_gradients(run, run.data<T>(sums)); });
  add_reduction<T>(plan, Reduction::sum, sums, {0}, total);
  plan.step([=](const Run& run) { shared->unpack(run, run.data<T>(total)); });
  plan.copy(dw, problem.dw);
}

template struct GroupedConv<float>;
template struct GroupedConv<double>;

}  // namespace gradine
