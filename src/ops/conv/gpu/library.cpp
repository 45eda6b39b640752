// Brings a problem into what a vendor's library takes: one type, one dense layout, and equal
// padding.
#include <numeric>

#include "gpu/engines/library.h"
#include "gpu/engines/product.h"
#include "ops/conv/gpu/algorithms.h"
#include "runtime/placement.h"

namespace gradine::gpu {
namespace {

/// True if the same windows result from giving the end the beginning's padding.
bool pads_evenly(const WindowAxis& axis) {
  const Index slack = axis.in + 2 * axis.pad_begin - axis.reach();
  return slack >= 0 && slack / axis.stride + 1 == axis.out;
}

/// The axis of a copy of x that holds its own padding, if that is uneven.
WindowAxis for_library(WindowAxis axis) {
  if (pads_evenly(axis)) return axis;
  axis.in = (axis.out - 1) * axis.stride + axis.reach();
  axis.pad_begin = 0;
  return axis;
}

ConvShape for_library(ConvShape shape) {
  for (WindowAxis& axis : shape.window) axis = for_library(axis);
  return shape;
}

template <class T>
DType library_operands(const ConvProblem& problem) {
  const Signature& call = problem.call;
  const DType result = call.outputs[0].dtype();
  const DType dtype = operand_type<T>(call, call.inputs[0].dtype(), call.inputs[1].dtype(), result);
  return dtype == result && !call.accumulates[0] ? dtype : dtype_of<T>();
}

template <class T>
Convolution in_library_terms(const ConvProblem& problem) {
  const ConvShape shape = for_library(problem.shape);
  const DType dtype = library_operands<T>(problem);
  const int axes = std::max(shape.axes, 2);
  const auto per_axis = [&](Index WindowAxis::* member) {
    Convolution::PerAxis values{};
    std::ranges::copy(extents(shape.window, member, axes), values.begin());
    return values;
  };
  const Spec& data = problem.call.inputs[0];
  return {.result = static_cast<Convolution::Result>(problem.pass),
          .dtype = dtype,
          .tf32 = allows_tf32(problem.call, dtype),
          .channels_last = is_blocked(data) || memory_order(data).back() == 1,
          .axes = axes,
          .batch = static_cast<int>(shape.batch),
          .groups = static_cast<int>(shape.groups),
          .in_channels = static_cast<int>(shape.groups * shape.in_channels),
          .out_channels = static_cast<int>(shape.groups * shape.out_channels),
          .in = per_axis(&WindowAxis::in),
          .out = per_axis(&WindowAxis::out),
          .kernel = per_axis(&WindowAxis::kernel),
          .stride = per_axis(&WindowAxis::stride),
          .dilation = per_axis(&WindowAxis::dilation),
          .padding = per_axis(&WindowAxis::pad_begin)};
}

bool fits_32_bits(const ConvShape& shape) {
  const auto elements = [](const Shape& extents) {
    return std::accumulate(extents.begin(), extents.end(), 1.0, std::multiplies<>());
  };
  const auto is_short = [](const WindowAxis& axis) {
    return std::max({axis.stride, axis.dilation, axis.in + 2 * axis.pad_begin}) <= INT32_MAX;
  };
  return std::ranges::all_of(shape.window, is_short) &&
         std::max({elements(shape.x_shape()), elements(shape.y_shape()),
                   elements(shape.grouped_weights())}) <= INT32_MAX;
}

/// Views of the part of x that its padded copy holds, in x and in the copy.
std::pair<Buffer, Buffer> common_part(const ConvShape& shape, const Buffer& x, const Buffer& copy) {
  Shape common = x.shape();
  Index offset = 0;
  for (int i = 0; i < shape.axes; ++i) {
    const WindowAxis& axis = shape.window[kSpatialAxes - shape.axes + i];
    const Index margin = pads_evenly(axis) ? 0 : axis.pad_begin;
    common[2 + i] = std::clamp<Index>(copy.shape()[2 + i] - margin, 0, axis.in);
    offset += margin * copy.strides()[2 + i];
  }
  return {x.view(common, x.strides()), copy.view(common, copy.strides(), offset)};
}

void add_library_call(Planner& plan, const Convolution& problem, const ConvBuffers& buffers) {
  const Device device = plan.device();
  const std::shared_ptr algorithm = back_end(device).libraries().find_algorithm(problem);
  const Index bytes = algorithm->workspace_bytes();
  const Buffer scratch = plan.temporary(Spec({bytes + kWorkspaceAlignment}, DType::u8));
  plan.step([=](const Run& run) {
    void* start = run.data<void>(scratch);
    auto available = static_cast<std::size_t>(scratch.count());
    const Workspace workspace{std::align(kWorkspaceAlignment, bytes, start, available), bytes};
    using enum Convolution::Result;
    const Aligned on_x(device, run, buffers.x, problem.result == dx);
    const Aligned on_w(device, run, buffers.w, problem.result == dw);
    const Aligned on_y(device, run, buffers.y, problem.result == y);
    algorithm->run(on_x.data(), on_w.data(), on_y.data(), workspace, run.context().stream);
    (problem.result == y ? on_y : problem.result == dx ? on_x : on_w).write_back();
  });
}

}  // namespace

template <class T>
Support LibraryConvolution<T>::supports(const ConvProblem& problem) {
  const Signature& call = problem.call;
  if (problem.shape.is_empty()) return "a tensor is empty";
  if (!fits_32_bits(for_library(problem.shape))) return "a size needs more than 32 bits";
  const DType result = call.outputs[0].dtype();
  if (problem.pass == ConvPass::backward_weights) {
    if (operand_type<T>(call, call.inputs[0].dtype(), call.inputs[1].dtype(), result) !=
        library_operands<T>(problem)) {
      return "it gives no f32 gradient of 16-bit data";
    }
    const Shape y = problem.shape.y_shape();
    if (y.product() / y[1] > longest_sum(result, call.precision)) {
      return "its sums might be too long for the precision";
    }
  }
  Libraries& libraries = back_end(device_of(call)).libraries();
  const bool found = libraries.find_algorithm(in_library_terms<T>(problem)) != nullptr;
  return found ? kSupported : "it has no deterministic algorithm for the problem";
}

template <class T>
void LibraryConvolution<T>::plan(Planner& plan, const ConvProblem& problem,
                                 const ConvBuffers& buffers) {
  const Convolution call = in_library_terms<T>(problem);
  const Layout data = call.channels_last ? Layout::channels_last(buffers.x.rank()) : Layout();
  const Layout weights = call.channels_last ? filters_last() : Layout();
  const auto staged = [&](const Buffer& buffer, const Layout& layout, ConvPass writer) {
    return problem.pass == writer ? plan.staging_buffer(buffer, call.dtype, layout)
                                  : plan.converted(buffer, call.dtype, layout);
  };
  const bool pads = !std::ranges::all_of(problem.shape.window, pads_evenly);
  const ConvBuffers own{
      pads ? plan.temporary(Spec(for_library(problem.shape).x_shape(), call.dtype, data))
           : staged(buffers.x, data, ConvPass::backward_data),
      staged(buffers.w, weights, ConvPass::backward_weights),
      staged(buffers.y, data, ConvPass::forward),
      {}};
  if (pads && problem.pass != ConvPass::backward_data) {
    const auto [from, to] = common_part(problem.shape, plan.unblocked(buffers.x), own.x);
    plan.fill(0, own.x);
    plan.copy(from, to);
  }

  add_library_call(plan, call, own);

  if (problem.pass == ConvPass::backward_weights) return plan.copy(own.w, buffers.w);
  if (problem.pass == ConvPass::forward) return add_bias(plan, own.y, buffers.bias, buffers.y);
  const Buffer dx = pads ? plan.staging_buffer(buffers.x, call.dtype, data) : own.x;
  if (pads) {
    const auto [to, from] = common_part(problem.shape, dx, own.x);
    if (to.count() < dx.count()) plan.fill(0, dx);
    plan.copy(from, to);
  }
  add_bias(plan, dx, buffers.bias, buffers.x);
}

template struct LibraryConvolution<float>;
template struct LibraryConvolution<double>;

}  // namespace gradine::gpu
