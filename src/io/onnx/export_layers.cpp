// Our operators with weights or windows, as ONNX nodes.
#include <cmath>

#include "io/onnx/exporter.h"

namespace gradine::io::onnx {
namespace {

Dims spatial(const Shape& shape) { return Dims(std::span(shape).subspan(2)); }

/// An option with a value for each spatial axis.
Integers each_axis(const Step& s, const Dims& option) {
  return option.size() == 1 ? Integers(spatial(s.shape(0)).size(), option[0]) : listed(option);
}

/// The attributes of a window that slides over `large` to give `small`.
std::vector<Attribute> window_attributes(const Step& s, const Dims& kernel, const Dims& stride,
                                         const Padding& padding, const Dims& dilation,
                                         bool transposed = false) {
  const Dims large = spatial(transposed ? s.result : s.shape(0));
  const Dims small = spatial(transposed ? s.shape(0) : s.result);
  const Integers kernels = each_axis(s, kernel);
  const Integers strides = each_axis(s, stride);
  const Integers dilations = each_axis(s, dilation);
  Integers pads = each_axis(s, padding.begin);
  for (int axis = 0; axis < large.size(); ++axis) {
    const Index reach =
        (small[axis] - 1) * strides[axis] + (kernels[axis] - 1) * dilations[axis] + 1;
    const Index total = std::max<Index>(reach - large[axis], 0);
    if (padding.is_same) pads[axis] = total / 2;
    pads.push_back(padding.is_same ? total - total / 2 : each_axis(s, padding.end)[axis]);
    expect<Unsupported>(pads.back() >= 0, "ONNX has no negative padding");
  }
  return {
      {"kernel_shape", kernels}, {"strides", strides}, {"pads", pads}, {"dilations", dilations}};
}

template <class Options>
std::string export_convolution(const Step& s) {
  constexpr bool kTransposed = std::same_as<Options, ConvTransposeOptions>;
  const auto& options = s.options<Options>();
  Shape w = s.shape(1);
  Index groups = options.groups;
  std::string weights = s.in[1];
  if (w.size() > s.result.size()) {
    groups = w[0];
    w = Shape(std::span(w).subspan(1));
    w[0] *= groups;
    weights = s.out.node("Reshape", {weights, s.out.literal(listed(w))});
  }
  std::vector<Attribute> attributes = window_attributes(
      s, spatial(w), options.stride, options.padding, options.dilation, kTransposed);
  attributes.push_back({"group", groups});
  if constexpr (kTransposed) {
    // What the window and its padding leave of the output.
    Integers extra;
    const auto& pads = std::get<Integers>(attributes[2].value);
    for (int axis = 0, axes = w.size() - 2; axis < axes; ++axis) {
      extra.push_back(s.result[2 + axis] + pads[axis] + pads[axes + axis] - 1 -
                      (s.shape(0)[2 + axis] - 1) * each_axis(s, options.stride)[axis] -
                      (w[2 + axis] - 1) * each_axis(s, options.dilation)[axis]);
    }
    attributes.push_back({"output_padding", extra});
  }
  return s.out.node(kTransposed ? "ConvTranspose" : "Conv", {s.in[0], weights, s.in[2]},
                    attributes);
}

std::string export_deform_conv(const Step& s) {
  const auto& options = s.options<DeformConvOptions>();
  const Shape w = s.shape(3);
  std::vector<Attribute> attributes =
      window_attributes(s, spatial(w), options.stride, options.padding, options.dilation);
  attributes.push_back({"group", s.shape(0)[1] / w[1]});
  attributes.push_back({"offset_group", s.shape(1)[1] / (2 * w[2] * w[3])});
  return s.out.node("DeformConv", {s.in[0], s.in[3], s.in[1], s.in[4], s.in[2]}, attributes);
}

template <class Options>
std::string export_pooling(const Step& s) {
  constexpr bool kMax = std::same_as<Options, MaxPoolOptions>;
  Options options = s.options<Options>();
  if constexpr (!kMax) expect<Unsupported>(!options.divisor, "ONNX has no divisor");
  if (!options.output_size.empty()) {
    const Dims from = spatial(s.shape(0));
    const Dims to = spatial(s.result);
    if (to.product() == 1)
      return s.out.node(kMax ? "GlobalMaxPool" : "GlobalAveragePool", {s.in[0]});
    for (int axis = 0; axis < from.size(); ++axis) {
      expect<Unsupported>(from[axis] % to[axis] == 0, "ONNX cannot pool {} unevenly to {}",
                          to_string(from), to_string(to));
      options.kernel.push_back(from[axis] / to[axis]);
    }
  }
  Ints dilation = 1;
  if constexpr (kMax) dilation = options.dilation;
  std::vector<Attribute> attributes =
      window_attributes(s, options.kernel, options.stride.empty() ? options.kernel : options.stride,
                        options.padding, dilation);
  attributes.push_back({"ceil_mode", Index{options.round_up && !options.padding.is_same}});
  if constexpr (!kMax) attributes.push_back({"count_include_pad", Index{options.count_padding}});
  return s.out.node(kMax ? "MaxPool" : "AveragePool", {s.in[0]}, attributes);
}

std::string export_resize(const Step& s) {
  const auto& options = s.options<ResizeOptions>();
  const bool is_nearest = options.mode == Interpolation::nearest;
  Integers axes;
  std::vector<double> scales;
  for (int axis = 2; axis < s.result.size(); ++axis) {
    axes.push_back(axis);
    const std::vector<double>& factors = options.scale.factors;
    if (!factors.empty()) scales.push_back(factors[factors.size() == 1 ? 0 : axis - 2]);
  }
  const bool by_size = scales.empty() || options.align_corners;
  const std::string_view coordinates = options.align_corners ? "align_corners"
                                       : is_nearest          ? "asymmetric"
                                                             : "half_pixel";
  expect<Unsupported>(!options.antialias || !options.align_corners,
                      "ONNX aligns the corners of an antialiased resize in another way");
  const bool is_cubic = options.mode == Interpolation::cubic;
  std::vector<Attribute> attributes{{"axes", axes},
                                    {"mode", is_cubic                                ? "cubic"
                                             : options.mode == Interpolation::linear ? "linear"
                                                                                     : "nearest"},
                                    {"coordinate_transformation_mode", coordinates},
                                    {"nearest_mode", is_nearest ? "floor" : "round_prefer_ceil"}};
  if (is_cubic || options.antialias) {
    attributes.insert(
        attributes.end(),
        {{"antialias", Index{options.antialias}},
         {"cubic_coeff_a", options.cubic_coefficient.value_or(options.antialias ? -0.5 : -0.75)},
         {"exclude_outside", Index{options.exclude_outside.value_or(options.antialias)}}});
  }
  return s.out.node(
      "Resize",
      {s.in[0], "",
       by_size ? "" : s.out.literal(known_tensor({std::ssize(scales)}, DType::f32, scales)),
       by_size ? s.out.literal(listed(spatial(s.result))) : ""},
      attributes);
}

std::string export_roi_align(const Step& s) {
  const auto& options = s.options<RoiAlignOptions>();
  const auto columns = [&](const Tensor& which) {
    return s.out.node("Gather", {s.in[1], s.out.literal(which)}, {{"axis", Index{1}}});
  };
  const std::string images = s.out.node("Cast", {columns(known_tensor({}, DType::i64, {0}))},
                                        {{"to", Index{proto::TensorProto::INT64}}});
  return s.out.node(
      "RoiAlign", {s.in[0], columns(known_integers({1, 2, 3, 4})), images},
      {{"output_height", s.result[2]},
       {"output_width", s.result[3]},
       {"spatial_scale", options.spatial_scale},
       {"sampling_ratio", std::max<Index>(options.sampling_ratio, 0)},
       {"coordinate_transformation_mode", options.aligned ? "half_pixel" : "output_half_pixel"}});
}

std::string export_linear(const Step& s) {
  if (s.result.size() == 2) return s.out.node("Gemm", s.in, {{"transB", Index{1}}});
  const std::string y = s.out.node("MatMul", {s.in[0], s.out.node("Transpose", {s.in[1]})});
  return s.in[2].empty() ? y : s.out.node("Add", {y, s.in[2]});
}

/// A norm's inputs, with ones and zeros for a scale and a bias that were left out.
std::vector<std::string> norm_inputs(const Step& s, const Shape& weights) {
  std::vector<std::string> inputs = s.in;
  if (inputs[1].empty()) inputs[1] = s.filled(1, weights);
  if (inputs[2].empty()) inputs[2] = s.filled(0, weights);
  return inputs;
}

std::string export_batch_norm(const Step& s) {
  const auto& options = s.options<BatchNormOptions>();
  expect<Unsupported>(!options.training, "it uses the batch's statistics in evaluation mode");
  return s.out.node("BatchNormalization", norm_inputs(s, {s.result[1]}),
                    {{"epsilon", options.epsilon}, {"momentum", 1 - options.momentum}});
}

std::string export_group_norm(const Step& s) {
  const auto& options = s.options<GroupNormOptions>();
  return s.out.node("GroupNormalization", norm_inputs(s, {s.result[1]}),
                    {{"num_groups", options.groups}, {"epsilon", options.epsilon}});
}

std::string export_layer_norm(const Step& s) {
  const auto& options = s.options<LayerNormOptions>();
  const Index axis = options.axis < 0 ? options.axis + s.result.size() : options.axis;
  return s.out.node("LayerNormalization", norm_inputs(s, Shape(std::span(s.result).subspan(axis))),
                    {{"axis", axis}, {"epsilon", options.epsilon}});
}

std::string export_rms_norm(const Step& s) {
  const auto& options = s.options<LayerNormOptions>();
  const Index axis = options.axis < 0 ? options.axis + s.result.size() : options.axis;
  const std::string scale =
      s.in[1].empty() ? s.filled(1, Shape(std::span(s.result).subspan(axis))) : s.in[1];
  s.opset = kTransformerOpset;
  return s.out.node("RMSNormalization", {s.in[0], scale},
                    {{"axis", axis}, {"epsilon", options.epsilon}});
}

/// ONNX's has two leading axes, along which only the mask broadcasts, and a positive scale.
std::string export_attention(const Step& s) {
  const auto& [is_causal, given_scale] = s.options<AttentionOptions>();
  const Shape leading(std::span(s.result).first(s.result.size() - 2));
  const auto with_heads = [&](const Var& x, Index rows, Index columns) {
    Shape shape = leading;
    shape.push_back(rows);
    shape.push_back(columns);
    const Var all = x.shape() == shape ? x : broadcast(x, shape);
    return s.write(leading.size() == 2 ? all : reshape(all, {leading.product(), 1, rows, columns}));
  };
  const Shape pairs{s.result[leading.size()], s.shape(1)[s.shape(1).size() - 2]};
  const Index features = s.shape(0).back();
  const double scale = given_scale.value_or(1 / std::sqrt(features));
  std::vector<std::string> inputs{
      with_heads(scale > 0 ? s.operand(0) : s.operand(0) * scale, pairs[0], features),
      with_heads(s.operand(1), pairs[1], features),
      with_heads(s.operand(2), pairs[1], s.result.back())};
  if (const Var& mask = s.operand(3); mask && (leading.size() == 2 || mask.spec().rank() <= 2)) {
    inputs.push_back(s.out.node("Expand", {s.in[3], s.out.literal(listed(pairs))}));
  } else if (mask) {
    inputs.push_back(with_heads(mask, pairs[0], pairs[1]));
  }
  s.opset = kTransformerOpset;
  const std::string y = s.out.node(
      "Attention", inputs, {{"is_causal", Index{is_causal}}, {"scale", scale > 0 ? scale : 1}});
  return leading.size() == 2 ? y : s.in_result_shape(y);
}

/// ONNX Runtime takes only images and odd sizes. Others are spelled out.
std::string export_local_response_norm(const Step& s) {
  const auto& [size, alpha, beta, k] = s.options<LocalResponseNormOptions>();
  if (size % 2 == 1 && s.result.size() == 4) {
    return s.out.node("LRN", s.in, {{"size", size}, {"alpha", alpha}, {"beta", beta}, {"bias", k}});
  }
  const Var& x = s.operand(0);
  const Var squares = pad(x * x, {.axes = 1, .before = size / 2, .after = (size - 1) / 2});
  const Var means = avg_pool(reshape(squares, {s.result[0], 1, squares.shape()[1], -1}),
                             {.kernel = {size, 1}, .stride = 1});
  return s.write(x * pow(k + alpha * reshape(means, s.result), -beta));
}

}  // namespace

Exporters layer_exporters() {
  return {
      {"avg_pool", export_pooling<AvgPoolOptions>},
      {"batch_norm", export_batch_norm},
      {"conv", export_convolution<ConvOptions>},
      {"conv_transpose", export_convolution<ConvTransposeOptions>},
      {"deform_conv2d", export_deform_conv},
      {"group_norm", export_group_norm},
      {"layer_norm", export_layer_norm},
      {"linear", export_linear},
      {"local_response_norm", export_local_response_norm},
      {"max_pool", export_pooling<MaxPoolOptions>},
      {"resize", export_resize},
      {"rms_norm", export_rms_norm},
      {"roi_align", export_roi_align},
      {"scaled_dot_product_attention", export_attention},
  };
}

}  // namespace gradine::io::onnx
