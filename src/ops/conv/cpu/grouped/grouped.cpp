#include "ops/conv/cpu/grouped/grouped.h"

#include <bit>

#include "ops/conv/cpu/grouped/sweep.h"
#include "runtime/reduction.h"

namespace gradine {
namespace {

/// The GEMM's vectors run along a group's outputs, and it wins once they fill most of one.
constexpr Index kWidestGroup = 8;

Index pixels_of(const Spec& data) { return data.count() / data.shape()[1]; }

/// Split-K of a weight gradient: into how many shares its pixels are cut, each with `sums` partial
/// sums. A small count is a power of two, which the usual thread counts divide.
Index count_shares(const Correlation& problem, Index sums) {
  // Zeroing a share's sums and adding them to the others costs as much as a few dozen pixels do.
  constexpr Index kFewestPixels = 192;
  const Index pixels = pixels_of(problem.y);
  const Index affordable = (problem.x.count() + problem.y.count()) / 2 / sums;
  const Index wanted = std::min({kEnoughTasks, pixels / kFewestPixels, affordable});
  return std::max<Index>(std::bit_floor<std::size_t>(wanted), ceil_div(pixels, kChainPixels));
}

template <class T>
const LineKernels<T>& kernels_for(const Planner& plan, const Buffer& y) {
  const GroupedKernels<T>& kernels = GroupedKernels<T>::get(plan.isa());
  return y.shape()[1] < kernels.full.line ? kernels.narrow : kernels.full;
}

Layout channels_last() { return Layout::channels_last(2 + kSpatialAxes); }

template <class T>
void add_sweep(Planner& plan, Correlation problem, ConvPass pass) {
  if (problem.w.dtype() != dtype_of<T>() || !PackedWeights::can_read(problem.w)) {
    problem.w = plan.converted(problem.w, dtype_of<T>());
  }
  const LineKernels<T>& kernels = kernels_for<T>(plan, problem.y);
  const ChannelLines lines(problem.w, kernels.line, kernels.lanes);
  const Buffer y = problem.y;
  problem.x = lines.aligned(plan, problem.x);
  problem.bias = lines.readable(plan, problem.bias);
  problem.y = lines.writable(plan, y);
  if (!can_stage(problem)) {
    problem.x = plan.converted(problem.x, dtype_of<T>(), channels_last());
    if (problem.y.dtype() != dtype_of<T>()) {
      problem.y = plan.staging_buffer(y, dtype_of<T>(), channels_last());
    }
  }

  TileSweep<T> sweep(kernels.correlate, lines, problem, pass, plan.isa());
  // With few pixels for each weight, a thread had better pack its own lines and keep to them.
  constexpr Index kFewPixels = 256;
  const bool by_lines = pixels_of(y) <= kFewPixels && lines.separate() >= plan.threads();
  constexpr Index kSharesOfThread = 8;
  sweep.share_out(plan, by_lines ? 1 : std::min(sweep.bands(), kSharesOfThread * plan.threads()));
  const Buffer packed = plan.temporary(Spec({sweep.packed_size()}, dtype_of<T>()));
  plan.step([packed, sweep = std::move(sweep)](const Run& run) {
    sweep.correlate(run, run.data<T>(packed));
  });
  plan.copy(problem.y, y);
}

}  // namespace

template <class T>
Support GroupedConv<T>::supports(const ConvCall& call) {
  const auto& [shape, pass, precision, w] = call;
  if (shape.groups == 1) return "it needs several groups";
  if (shape.x_shape().product() == 0 || shape.y_shape().product() == 0) return "it needs data";
  // A plan lists the taps of each tile that meets the padding.
  constexpr Index kWidestKernel = 1024;
  if (shape.window.back().kernel > kWidestKernel) {
    return "it needs short kernel rows";
  }
  const bool backward = pass == ConvPass::backward_data;
  const Index inputs = backward ? shape.out_channels : shape.in_channels;
  const Index outputs = backward ? shape.in_channels : shape.out_channels;
  if (outputs > kWidestGroup || inputs * outputs > kWidestGroup * kWidestGroup) {
    return "it needs narrow groups";
  }
  // With rings of one lane, x would be copied once for each output of a group.
  if ((inputs % 2 != 0 || outputs % 2 != 0) && std::min(inputs, outputs) > 2) {
    return "it needs groups of even width, or of one or two channels";
  }
  return kSupported;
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
  const Buffer dw = plan.staging_buffer(problem.dw, dtype_of<T>());
  const LineKernels<T>& kernels = kernels_for<T>(plan, problem.dy);
  const ChannelLines lines(dw, kernels.line, kernels.lanes);
  Correlation whole{problem.shape.window,
                    lines.aligned(plan, problem.x),
                    dw,
                    {},
                    lines.readable(plan, problem.dy)};
  if (!can_stage(whole)) {
    whole.x = plan.converted(whole.x, dtype_of<T>(), channels_last());
    whole.y = plan.converted(whole.y, dtype_of<T>(), channels_last());
  }
  TileSweep<T> sweep(kernels.add_weight_gradient, lines, whole, ConvPass::backward_weights,
                     plan.isa());

  const Index shares = std::min(count_shares(whole, sweep.packed_size()), sweep.bands());
  sweep.share_out(plan, shares);

  const Buffer sums = plan.temporary(Spec({shares, sweep.packed_size()}, dtype_of<T>()));
  const auto shared = std::make_shared<const TileSweep<T>>(std::move(sweep));
  plan.step([=](const Run& run) { shared->weight_gradients(run, run.data<T>(sums)); });
  if (shares > 1) {
    const Buffer total = plan.temporary(Spec({shared->packed_size()}, dtype_of<T>()));
    add_reduction<T>(plan, Reduction::sum, sums, {0}, total);
    plan.step([=](const Run& run) { shared->unpack(run, run.data<T>(total)); });
  }
  plan.copy(dw, problem.dw);
}

template struct GroupedConv<float>;
template struct GroupedConv<double>;

}  // namespace gradine
