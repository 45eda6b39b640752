// Brings a problem into what a vendor's library takes: one type, one dense layout, and equal
// padding.
#include <gradine/plan.h>

#include <numeric>

#include "gpu/engines/copy.h"
#include "gpu/engines/library.h"
#include "gpu/engines/product.h"
#include "gpu/engines/reduction.h"
#include "ops/conv/gpu/algorithms.h"
#include "ops/families.h"
#include "runtime/call.h"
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

/// The type whose products the problem asks for.
template <class T>
DType product_type(const ConvProblem& problem) {
  const Signature& call = problem.call;
  return operand_type<T>(call, call.inputs[0].dtype(), call.inputs[1].dtype(),
                         call.outputs[0].dtype());
}

template <class T>
Convolution in_library_terms(const ConvProblem& problem) {
  const Signature& call = problem.call;
  const ConvShape shape = for_library(problem.shape);
  // The library's result has the type of its operands. For an f32 weight gradient, 16-bit data is
  // thus widened. TF32 holds both 16-bit types exactly, so the tensor cores still do the work.
  const DType asked = product_type<T>(problem);
  const bool keeps_type = asked == call.outputs[0].dtype() && !call.accumulates[0];
  const DType dtype = keeps_type ? asked : dtype_of<T>();
  const bool is_widened = dtype != asked && problem.pass == ConvPass::backward_weights;
  const int axes = std::max(shape.axes, 2);
  const auto per_axis = [&](Index WindowAxis::* member) {
    Convolution::PerAxis values{};
    std::ranges::copy(extents(shape.window, member, axes), values.begin());
    return values;
  };
  const Spec& data = problem.call.inputs[0];
  return {.result = static_cast<Convolution::Result>(problem.pass),
          .dtype = dtype,
          .tf32 = is_widened || allows_tf32(call, dtype),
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

/// The terms in each sum of a data pass, or those that one image adds to a weight gradient.
Index terms_of(const ConvProblem& problem) {
  const ConvShape& shape = problem.shape;
  if (problem.pass == ConvPass::backward_weights) return part_of(shape.y_shape(), 2).product();
  return shape.taps() *
         (problem.pass == ConvPass::forward ? shape.in_channels : shape.out_channels);
}

/// The calls that make up a problem: one, or for a weight gradient whose sums would be too long,
/// one for each run of images. None if that does not make the sums short enough.
std::vector<Convolution> calls_for(const ConvProblem& problem, const Convolution& whole) {
  // With more calls than this, one batched GEMM with split-K is the better way.
  constexpr Index kMostCalls = 32;
  const Index longest =
      longest_sum(whole.dtype, whole.tf32, problem.call.outputs[0].dtype(), problem.call.precision);
  if (terms_of(problem) > longest) return {};
  if (problem.pass != ConvPass::backward_weights) return {whole};
  const Index images = even_part(whole.batch, longest / terms_of(problem));
  if (ceil_div(whole.batch, images) > kMostCalls) return {};
  std::vector<Convolution> calls;
  for (Index first = 0; first < whole.batch; first += images) {
    calls.emplace_back(whole).batch = static_cast<int>(std::min(images, whole.batch - first));
  }
  return calls;
}

/// Computes by our own kernels what the library refused when it came to run. That is rare, so it is
/// planned only then, and allocates its scratch.
void run_in_its_place(const Convolution& problem, const std::array<void*, 3>& memory, Device device,
                      const Context& context) {
  const auto spatial = [&](const Convolution::PerAxis& values) {
    return part_of({values[0], values[1], values[2]}, 0, problem.axes);
  };
  const Layout layout = problem.channels_last ? Layout::channels_last(problem.axes + 2) : Layout();
  const auto tensor = [&](void* data, int outer, int channels, const Convolution::PerAxis& sizes) {
    const Shape shape = joined({outer, channels}, spatial(sizes));
    return Tensor::wrap(data, Spec(shape, problem.dtype, layout, device));
  };
  const Tensor x = tensor(memory[0], problem.batch, problem.in_channels, problem.in);
  const Tensor w =
      tensor(memory[1], problem.out_channels, problem.in_channels / problem.groups, problem.kernel);
  const Tensor y = tensor(memory[2], problem.batch, problem.out_channels, problem.out);
  const Dims padding = spatial(problem.padding);
  const ConvOptions options{spatial(problem.stride), Padding::sides(padding, padding),
                            spatial(problem.dilation), problem.groups};
  const auto run = [&](const char* op, const Tensor& a, const Tensor& b, const Tensor& result) {
    const Plan plan =
        plan_of(families::conv.find(op), {op, {a, b}, {result}, options}, context, kIm2colGemmName);
    plan.run(std::array{a, b}, {&result, 1});
  };
  switch (problem.result) {
    case Convolution::Result::y: return run("conv", x, w, y);
    case Convolution::Result::dx: return run("conv_backward_data", y, w, x);
    case Convolution::Result::dw: return run("conv_backward_weights", x, y, w);
  }
}

void add_library_call(Planner& plan, const Convolution& problem, const ConvBuffers& buffers) {
  const Device device = plan.device();
  const std::shared_ptr algorithm = back_end(device).libraries()->find_algorithm(problem);
  plan.with_own_scratch([&] {
    const PlannedWorkspace workspace(plan, algorithm->workspace_bytes());
    plan.step([=](const Run& run) {
      using enum Convolution::Result;
      const Aligned on_x(device, run, buffers.x, problem.result == dx);
      const Aligned on_w(device, run, buffers.w, problem.result == dw);
      const Aligned on_y(device, run, buffers.y, problem.result == y);
      if (!algorithm->run(on_x.data(), on_w.data(), on_y.data(), workspace.in(run),
                          run.context().stream)) {
        run_in_its_place(problem, {on_x.data(), on_w.data(), on_y.data()}, device, run.context());
      }
      (problem.result == y ? on_y : problem.result == dx ? on_x : on_w).write_back();
    });
  });
}

/// Adds up the weight gradients of several runs of images. `own` is as the library takes it.
template <class T>
void add_weight_calls(Planner& plan, std::span<const Convolution> calls, const ConvBuffers& own,
                      const Buffer& dw) {
  const Index stride = round_up(own.w.count(), kLibraryAlignment);
  const Buffer parts = plan.temporary(Spec({std::ssize(calls), stride}, own.w.dtype()));
  for (Index i = 0; const Convolution& call : calls) {
    const auto images_of = [&](const Buffer& data) {
      return data.view(joined({call.batch}, part_of(data.shape(), 1)), data.strides(),
                       i * calls[0].batch * data.strides()[0]);
    };
    add_library_call(plan, call,
                     {images_of(own.x), parts.view(own.w, i * stride), images_of(own.y), {}});
    ++i;
  }
  const Buffer all =
      parts.view(joined({std::ssize(calls)}, dw.shape()), joined({stride}, own.w.strides()));
  gpu::add_reduction<T>(plan, Reduction::sum, all, {0}, dw);
}

}  // namespace

template <class T>
Support LibraryConvolution<T>::supports(const ConvProblem& problem) {
  const Signature& call = problem.call;
  if (problem.shape.is_empty()) return "a tensor is empty";
  if (!fits_32_bits(for_library(problem.shape))) return "a size needs more than 32 bits";
  const Convolution whole = in_library_terms<T>(problem);
  if (whole.dtype != product_type<T>(problem) && problem.pass == ConvPass::backward_weights &&
      whole.channels_last && is_pointwise(problem.shape)) {
    return "a GEMM takes this 16-bit data as it lies";
  }
  const std::vector<Convolution> calls = calls_for(problem, whole);
  if (calls.empty()) return "its sums might be too long for the precision";
  Libraries& libraries = *back_end(device_of(call)).libraries();
  const bool found = libraries.find_algorithm(calls.front()) != nullptr &&
                     (calls.size() == 1 || libraries.find_algorithm(calls.back()) != nullptr);
  return found ? kSupported : "it has no deterministic algorithm for the problem";
}

template <class T>
Spec LibraryConvolution<T>::weights(const ConvProblem& problem) {
  const Spec& given = problem.call.inputs[1];
  // Weights with an axis of groups keep it first, which a plain layout's name does not say.
  if (problem.pass == ConvPass::backward_weights || given.rank() != problem.shape.axes + 2)
    return given;
  const Convolution call = in_library_terms<T>(problem);
  const Layout layout = call.channels_last ? Layout::channels_last(given.rank()) : Layout();
  return Spec(given.shape(), call.dtype, layout, given.device());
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
  ConvBuffers own{.w = staged(buffers.w, weights, ConvPass::backward_weights)};
  if (problem.pass == ConvPass::backward_weights && !pads) {
    std::tie(own.x, own.y) = converted_together(plan, buffers.x, buffers.y, call.dtype, data);
  } else {
    own.x = pads ? plan.temporary(Spec(for_library(problem.shape).x_shape(), call.dtype, data))
                 : staged(buffers.x, data, ConvPass::backward_data);
    own.y = staged(buffers.y, data, ConvPass::forward);
  }
  if (pads && problem.pass != ConvPass::backward_data) {
    const auto [from, to] = common_part(problem.shape, plan.unblocked(buffers.x), own.x);
    plan.fill(0, own.x);
    plan.copy(from, to);
  }

  const std::vector<Convolution> calls = calls_for(problem, call);
  if (calls.size() > 1) return add_weight_calls<T>(plan, calls, own, buffers.w);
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
