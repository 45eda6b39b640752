// The algorithms on our own kernels.
#include "gpu/engines/library.h"
#include "ops/common/gpu/im2col.h"
#include "ops/conv/gpu/algorithms.h"
#include "ops/conv/gpu/kernels.h"

namespace gradine::gpu {
namespace {

TapGeometry tap_geometry(const ConvProblem& problem, Index channels) {
  const ConvShape& shape = problem.shape;
  TapGeometry geometry{.rank = shape.axes, .taps = shape.taps(), .pixels = shape.batch};
  geometry.channels = channels;
  geometry.float4s = ceil_div(channels, kFloat4Size);
  for (int i = 0; i < shape.axes; ++i) {
    const WindowAxis& a = shape.window[kSpatialAxes - 1 - i];
    geometry.axes[i] =
        problem.pass == ConvPass::backward_data
            ? TapGeometry::Axis{a.in, a.kernel, a.out, 1, -a.dilation, a.pad_begin, a.stride}
            : TapGeometry::Axis{a.out, a.kernel, a.in, a.stride, a.dilation, -a.pad_begin};
    geometry.pixels *= geometry.axes[i].target.value();
  }
  return geometry;
}

/// The tensor that the taps read, and the tensor that has a pixel for each row of the im2col
/// matrix.
std::pair<Buffer, Buffer> source_and_target(const ConvProblem& problem,
                                            const ConvBuffers& buffers) {
  if (problem.pass == ConvPass::backward_data) return {buffers.y, buffers.x};
  return {buffers.x, buffers.y};
}

template <class T>
void add_depthwise_weights(Planner& plan, const TapGeometry& geometry, const Buffer& x,
                           const Buffer& dy, const Buffer& dw) {
  // A split must be long enough to outweigh writing its partial sum and reading it again.
  constexpr Index kFewestPixels = 32;
  const Index threads = geometry.taps.value() * geometry.float4s.value();
  const Index split_pixels =
      std::max(ceil_div(geometry.pixels, ceil_div(kBusyBlocks * kThreads, threads)), kFewestPixels);
  const Index splits = ceil_div(geometry.pixels, split_pixels);
  const Buffer sums = plan.temporary(
      Spec(joined({splits}, dw.shape()), dtype_of<T>(), Layout::ordered({0, 2, 3, 4, 5, 6, 1})));
  launch(plan, blocks_for(splits * threads), [=](const Run& run) {
    return DepthwiseWeightSums<T>{geometry, split_pixels, reals<T>(run, x), reals<T>(run, dy),
                                  reals<T>(run, sums)};
  });
  gpu::add_reduction<T>(plan, Reduction::sum, sums, {0}, dw);
}

/// Channels-last x is its own im2col matrix, so dw = dyᵀ · x is one product for each group.
template <class T>
void add_pointwise_weights(Planner& plan, Index groups, const ConvBuffers& buffers) {
  const auto matrices = [&](const Buffer& given) {
    const Buffer data = readable<T>(plan, given, Layout::channels_last(given.rank()));
    const Index channels = data.shape()[1];
    return data.view(
        Spec({groups, data.count() / channels, channels / groups}, data.dtype(), "bac"));
  };
  const Buffer& dw = buffers.w;
  gpu::add_product<T>(plan, matrices(buffers.y).transposed(), matrices(buffers.x), {},
                      dw.view(part_of(dw.shape(), 0, 3), part_of(dw.strides(), 0, 3)));
}

}  // namespace

template <class T>
Support Depthwise<T>::supports(const ConvProblem& problem) {
  return problem.shape.is_depthwise() ? kSupported : "it needs several groups of one channel each";
}

template <class T>
void Depthwise<T>::plan(Planner& plan, const ConvProblem& problem, const ConvBuffers& buffers) {
  const TapGeometry geometry = tap_geometry(problem, problem.shape.groups);
  const Layout layout = Layout::channels_last(buffers.x.rank());
  const auto [given, result] = source_and_target(problem, buffers);
  const Buffer source = readable<T>(plan, given, layout);
  if (problem.pass == ConvPass::backward_weights) {
    return add_depthwise_weights<T>(plan, geometry, source, readable<T>(plan, result, layout),
                                    buffers.w);
  }
  const Buffer weights = readable<T>(plan, buffers.w, Layout::ordered({1, 2, 3, 4, 5, 0}));
  const Buffer bias = readable<T>(plan, buffers.bias, Layout());
  const Buffer target = plan.staging_buffer(result, stored_type<T>(result), layout);
  launch(plan, blocks_for(geometry.pixels * geometry.float4s.value()), [=](const Run& run) {
    return DepthwiseFilter<T>{geometry, reals<T>(run, source), reals<T>(run, weights),
                              reals<T>(run, bias), reals<T>(run, target)};
  });
  plan.copy(target, result);
}

template <class T>
void Im2colGemm<T>::plan(Planner& plan, const ConvProblem& problem, const ConvBuffers& buffers) {
  const ConvShape& shape = problem.shape;
  const Signature& call = problem.call;
  if (problem.pass == ConvPass::backward_weights && is_pointwise(shape)) {
    return add_pointwise_weights<T>(plan, shape.groups, buffers);
  }
  const auto [given, target] = source_and_target(problem, buffers);
  const Buffer source = readable<T>(plan, given, Layout::channels_last(given.rank()));
  const Index channels = source.shape()[1] / shape.groups;
  const TapGeometry geometry = tap_geometry(problem, channels);
  const DType operands = operand_type<T>(call, call.inputs[0].dtype(), call.inputs[1].dtype(),
                                         call.outputs[0].dtype());
  const Im2colMatrix<T> matrix(plan, geometry.pixels, shape.groups, shape.taps() * channels,
                               operands);
  const auto im2col = [&](const Buffer& columns, Index first_row) {
    const Index rows = columns.shape()[1];
    const Divisor groups = shape.groups;
    const Index threads = columns.count() / channels * geometry.float4s.value();
    launch(plan, blocks_for(threads), [=](const Run& run) {
      return Im2col<T>{
          geometry, first_row, rows, groups, reals<T>(run, source), reals<T>(run, columns)};
    });
  };
  if (problem.pass == ConvPass::backward_weights) {
    return matrix.weight_gradient(im2col, target, buffers.w, filters_last());
  }
  const bool forward = problem.pass == ConvPass::forward;
  const Buffer weights =
      plan.converted(buffers.w, operands, forward ? filters_last() : taps_first());
  matrix.times_weights(im2col, weights, forward, buffers.bias, target);
}

template struct Depthwise<float>;
template struct Depthwise<double>;
template struct Im2colGemm<float>;
template struct Im2colGemm<double>;

}  // namespace gradine::gpu
