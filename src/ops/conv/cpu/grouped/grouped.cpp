#include "ops/conv/cpu/grouped/grouped.h"

#include <bit>

#include "core/cache.h"
#include "ops/conv/cpu/grouped/stencil.h"
#include "ops/conv/cpu/grouped/sweep.h"
#include "runtime/reduction.h"

namespace gradine {
namespace {

/// The GEMM's vectors run along a group's outputs, and it wins once they fill most of one.
constexpr Index kWidestGroup = 8;

/// A stencil needs several rows at a time.
constexpr Index kFewestStencilRows = 3;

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

/// Whether a dense layer is one for the stencils. The GEMM's tile would be one vector wide, which
/// is too few sums to hide their latency, and its depth would be short.
bool is_thin(const ConvCall& call) {
  constexpr Index kMostInputs = 4;
  constexpr Index kMostOutputs = 16;
  const ConvShape& shape = call.shape;
  const auto& [depth, height, width] = shape.window;
  const bool has_stencil = shape.axes == 2 && (width.kernel == 3 || width.kernel == 5) &&
                           width.stride == 1 && width.dilation == 1 &&
                           height.out >= kFewestStencilRows &&
                           shape.in_channels * height.kernel <= kMostStencilRows;
  return has_stencil && call.pass != ConvPass::backward_data && shape.in_channels <= kMostInputs &&
         shape.out_channels > shape.in_channels && shape.out_channels <= kMostOutputs;
}

Layout channels_last() { return Layout::channels_last(2 + kSpatialAxes); }

/// Null where the tiles of kernels.h must do, or are faster.
template <class T>
std::shared_ptr<BandTasks<T>> stencil_sweep(Planner& plan, const Correlation& problem,
                                            ConvPass pass) {
  if constexpr (std::is_same_v<T, float>) {
    // Only the tiles have non-temporal stores, which in f32 save more than a stencil does.
    const Buffer& y = problem.y;
    const bool streams = pass != ConvPass::backward_weights && problem.groups() > 1 &&
                         y.dtype() == DType::f32 && y.size_bytes() >= kCachedBytes &&
                         streams_across(y.shape()[1] * Index{sizeof(T)});
    if (!streams && y.shape()[3] >= kFewestStencilRows &&
        StencilSweep::supports(problem, pass, plan.isa()))
      return std::make_shared<StencilSweep>(problem, pass, plan.isa());
  }
  return nullptr;
}

/// Runs the epilogue in a pass of its own, over a result that was made in another buffer.
void add_epilogue(Planner& plan, const Correlation& problem) {
  if (!problem.epilogue && !problem.statistics) return;
  const Index channels = problem.y.shape()[1];
  const Blocks parts(pixels_of(problem.y), std::clamp<Index>(kTaskElements / channels, 64, 1024));
  const Epilogue measure = problem.statistics ? problem.statistics(parts.count()) : Epilogue();
  plan.step([=, epilogue = problem.epilogue,
             pixels = multiples(parts.longest(), channels)](const Run& run) {
    parallel_for(run.context(), parts.count(), [&](Index part, int) {
      const Finished block{part,
                           Offsets(pixels).first(parts[part].count),
                           {0, channels},
                           parts[part].first * channels};
      if (epilogue) epilogue(run, block);
      if (measure) measure(run, block);
    });
  });
}

template <class T>
void add_sweep(Planner& plan, const Correlation& given, ConvPass pass) {
  Correlation problem = given;
  if (problem.w.dtype() != dtype_of<T>() || !PackedWeights::can_read(problem.w)) {
    problem.w = plan.converted(problem.w, dtype_of<T>());
  }
  bool is_in_place = true;
  const auto write_to = [&](const Buffer& y) {
    is_in_place = false;
    problem = {problem.window, problem.x, problem.w, problem.bias, y};
  };
  const auto widen = [&] {
    problem.x = plan.converted(problem.x, dtype_of<T>(), channels_last());
    if (problem.y.dtype() != dtype_of<T>())
      write_to(plan.staging_buffer(given.y, dtype_of<T>(), channels_last()));
  };
  // The stencils for dense layers take f32 alone.
  if (problem.groups() == 1) widen();
  std::shared_ptr<BandTasks<T>> sweep = stencil_sweep<T>(plan, problem, pass);
  if (!sweep) {
    const LineKernels<T>& kernels = kernels_for<T>(plan, problem.y);
    const ChannelLines lines(problem.w, kernels.line, kernels.lanes);
    problem.x = lines.aligned(plan, problem.x);
    problem.bias = lines.readable(plan, problem.bias);
    if (problem.y.shape()[1] < lines.line()) write_to(lines.writable(plan, problem.y));
    if (!can_stage(problem)) widen();
    sweep = std::make_shared<TileSweep<T>>(kernels.correlate, lines, problem, pass, plan.isa());
  }

  // With few pixels for each weight, a thread had better pack its own lines and keep to them.
  constexpr Index kFewPixels = 256;
  const bool by_lines =
      pixels_of(given.y) <= kFewPixels && sweep->lines().separate() >= plan.threads();
  constexpr Index kSharesOfThread = 8;
  const bool is_small = pixels_of(given.y) <= kTaskElements / std::max<Index>(given.w.count(), 1);
  sweep->share_out(
      plan, by_lines || is_small ? 1 : std::min(sweep->bands(), kSharesOfThread * plan.threads()));
  const Buffer packed = plan.temporary(Spec({sweep->packed_size()}, dtype_of<T>()));
  plan.step([=](const Run& run) { sweep->correlate(run, run.data<T>(packed)); });
  if (is_in_place) return;
  plan.copy(problem.y, given.y);
  add_epilogue(plan, given);
}

}  // namespace

template <class T>
Support GroupedConv<T>::supports(const ConvCall& call) {
  const auto& [shape, pass, precision, w] = call;
  if (shape.is_empty()) return "it needs data";
  if (shape.groups == 1) {
    return std::is_same_v<T, float> && is_thin(call)
               ? kSupported
               : Support("it needs several groups, or very few channels");
  }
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
  constexpr ConvPass kPass = ConvPass::backward_weights;
  Correlation whole{problem.shape.window, problem.x, dw, {}, problem.dy};
  const auto widen = [&] {
    whole.x = plan.converted(whole.x, dtype_of<T>(), channels_last());
    whole.y = plan.converted(whole.y, dtype_of<T>(), channels_last());
  };
  if (whole.groups() == 1) widen();
  std::shared_ptr<BandTasks<T>> sweep = stencil_sweep<T>(plan, whole, kPass);
  if (!sweep) {
    const LineKernels<T>& kernels = kernels_for<T>(plan, problem.dy);
    const ChannelLines lines(dw, kernels.line, kernels.lanes);
    whole.x = lines.aligned(plan, whole.x);
    whole.y = lines.readable(plan, whole.y);
    if (!can_stage(whole)) widen();
    sweep = std::make_shared<TileSweep<T>>(kernels.add_weight_gradient, lines, whole, kPass,
                                           plan.isa());
  }

  const Index shares = std::min(count_shares(whole, sweep->packed_size()), sweep->bands());
  sweep->share_out(plan, shares);

  const Buffer sums = plan.temporary(Spec({shares, sweep->packed_size()}, dtype_of<T>()));
  plan.step([=](const Run& run) { sweep->weight_gradients(run, run.data<T>(sums)); });
  if (shares > 1) {
    const Buffer total = plan.temporary(Spec({sweep->packed_size()}, dtype_of<T>()));
    add_reduction<T>(plan, Reduction::sum, sums, {0}, total);
    plan.step([=](const Run& run) { sweep->unpack(run, run.data<T>(total)); });
  }
  plan.copy(dw, problem.dw);
}

template struct GroupedConv<float>;
template struct GroupedConv<double>;

}  // namespace gradine
