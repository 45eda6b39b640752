#include "ops/conv/shape.h"

#include "runtime/limits.h"

namespace gradine {
namespace {

/// All but the window. `transposed` says which of the weights' channel axes meets x.
ConvShape channels_of(const NamedShape& x, const NamedShape& w, Index groups, bool transposed) {
  const int rank = x.shape.size();
  require(rank >= 3 && rank <= 5, "{} has shape {}, expected [N, C] and 1 to 3 spatial axes",
          x.name, x.shape);
  const bool has_group_axis = w.shape.size() == rank + 1;
  require(has_group_axis || w.shape.size() == rank,
          "{} has shape {}, expected {} axes as {} has, or {} with groups first", w.name, w.shape,
          rank, x.name, rank + 1);
  require(groups >= 1, "groups is {}, expected 1 or more", groups);
  require(x.shape[1] > 0, "{} has shape {}, expected at least one channel", x.name, x.shape);
  require(part_of(w.shape, 0, has_group_axis ? 3 : 2).product() > 0,
          "{} has shape {}, expected at least one channel", w.name, w.shape);

  ConvShape shape{.axes = rank - 2, .batch = x.shape[0], .groups = groups};
  if (has_group_axis) {
    require(groups == 1 || groups == w.shape[0],
            "groups is {}, but {} has shape {}, with {} groups", groups, w.name, w.shape,
            w.shape[0]);
    shape.groups = w.shape[0];
  }
  require(x.shape[1] % shape.groups == 0,
          "groups is {}, which does not divide the {} channels of {}", shape.groups, x.shape[1],
          x.name);
  require(w.shape[0] % shape.groups == 0,
          "groups is {}, which does not divide the {} filters of {}", shape.groups, w.shape[0],
          w.name);
  shape.out_channels = has_group_axis ? w.shape[1] : w.shape[0] / groups;
  shape.in_channels = w.shape[has_group_axis ? 2 : 1];

  const Index expected = shape.groups * (transposed ? shape.out_channels : shape.in_channels);
  require(x.shape[1] == expected, "{} has {} channels, but {} of shape {} with groups {} takes {}",
          x.name, x.shape[1], w.name, w.shape, shape.groups, expected);
  return shape;
}

template <class Options>
WindowOptions window_options(const Shape& w, int axes, const Options& options) {
  return {.kernel = part_of(w, w.size() - axes),
          .stride = options.stride,
          .dilation = options.dilation,
          .padding = options.padding};
}

/// The spatial extents of a transposed convolution's result.
Shape transposed_extents(const Shape& in, const WindowOptions& options, const Ints& extra_option) {
  const int axes = in.size();
  const Dims kernel = per_axis("kernel", options.kernel, axes, 1);
  const Dims stride = per_axis("stride", options.stride, axes, 1);
  const Dims dilation = per_axis("dilation", options.dilation, axes, 1);
  const Dims begin = per_axis("padding", options.padding.begin, axes, 0);
  const Dims end = per_axis("end padding", options.padding.end, axes, 1 - std::ranges::max(stride));
  const Dims extra = per_axis("output_padding", extra_option, axes, 0);

  Shape out;
  for (int i = 0; i < axes; ++i) {
    require(extra[i] < std::max(stride[i], dilation[i]),
            "output_padding is {}, expected less than the stride {} or the dilation {}", extra,
            stride, dilation);
    require(extra[i] == 0 || !options.padding.is_same,
            "output_padding is {}, expected 0 with same padding", extra);
    const Index margin =
        (kernel[i] - 1) * dilation[i] + 1 + extra[i] - begin[i] - end[i] - stride[i];
    out.push_back(checked_add(checked_mul(in[i], stride[i]), options.padding.is_same ? 0 : margin));
    require(out[i] >= 0, "padding {} is more than the whole output of input extents {}",
            Spelling<Padding>::print(options.padding), in);
  }
  return out;
}

ConvShape within_limits(const ConvShape& shape) {
  require_filters(shape.groups, std::max(shape.in_channels, shape.out_channels), shape.taps());
  // The data gradient is a problem of its own for each position within a stride, and each
  // adds tens of kilobytes of tables to the plan.
  constexpr Index kMostPhases = 1 << 12;
  double phases = 1;
  for (const WindowAxis& axis : shape.window) phases *= std::min(axis.stride, axis.in);
  require<Unsupported>(phases <= kMostPhases, "stride is {}, and the limit for its product is {}",
                       extents(shape.window, &WindowAxis::stride, shape.axes), kMostPhases);
  return shape;
}

}  // namespace

Shape ConvShape::x_shape() const {
  return joined({batch, groups * in_channels}, extents(window, &WindowAxis::in, axes));
}

Shape ConvShape::y_shape() const {
  return joined({batch, groups * out_channels}, extents(window, &WindowAxis::out, axes));
}

Shape ConvShape::grouped_weights() const {
  return joined({groups, out_channels, in_channels}, extents(window, &WindowAxis::kernel));
}

Buffer ConvShape::in_groups(const Buffer& w) const {
  const int first_tap = w.rank() - axes;
  Dims strides = part_of(w.strides(), 0, first_tap);
  if (first_tap == 2) strides = joined({strides[0] * out_channels}, strides);
  strides = joined(strides, Dims::filled(kSpatialAxes - axes, 0));
  return w.view(grouped_weights(), joined(strides, part_of(w.strides(), first_tap)));
}

double ConvShape::flops() const {
  return 2 * static_cast<double>(y_shape().product()) * static_cast<double>(in_channels * taps());
}

ConvShape conv_shape(const NamedShape& x, const NamedShape& w, const ConvOptions& options) {
  ConvShape shape = channels_of(x, w, options.groups, false);
  shape.window = make_window(part_of(x.shape, 2), window_options(w.shape, shape.axes, options));
  return within_limits(shape);
}

ConvShape conv_shape(const NamedShape& x, const NamedShape& w,
                     const ConvTransposeOptions& options) {
  ConvShape shape = channels_of(x, w, options.groups, true);
  const Shape in = part_of(x.shape, 2);
  const WindowOptions window = window_options(w.shape, shape.axes, options);
  shape.window = make_window(transposed_extents(in, window, options.output_padding), window);
  // Output padding may leave room for windows that the input does not have.
  for (int i = 0; i < shape.axes; ++i) shape.window[kSpatialAxes - shape.axes + i].out = in[i];
  return within_limits(shape);
}

ConvProblem::ConvProblem(const Signature& signature)
    : call(signature), transposed(call.any_options.type() == typeid(ConvTransposeOptions)) {
  const bool of_weights = call.op->outputs.size() == 2;  // dw and dbias
  const bool of_data = !call.op->backward_of.empty() && !of_weights;
  pass = of_weights              ? ConvPass::backward_weights
         : of_data != transposed ? ConvPass::backward_data
                                 : ConvPass::forward;
  const Spec& result = call.outputs[0];
  if (of_weights && !result) return;
  const NamedShape x{of_data ? "dx" : "x", (of_data ? result : call.inputs[0]).shape()};
  const NamedShape w{of_weights ? "dw" : "w", (of_weights ? result : call.inputs[1]).shape()};
  shape = transposed ? conv_shape(x, w, call.options<ConvTransposeOptions>())
                     : conv_shape(x, w, call.options<ConvOptions>());
}

}  // namespace gradine
