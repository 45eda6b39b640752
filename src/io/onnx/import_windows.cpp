// Convolutions, pooling and the other operators that work on spatial axes.
#include "io/onnx/importer.h"

namespace gradine::io::onnx {
namespace {

/// The attributes that all windows have, with a value for each spatial axis.
struct Window {
  /// `weights` is the position of the input that gives the kernel, if one does.
  Window(Node& from, std::optional<int> weights) : node(from), input(spatial_part(node.shape(0))) {
    kernel = weights ? spatial_part(node.shape(*weights)) : by_axis("kernel_shape", 0);
    expect(kernel.size() == input.size(), "the kernel is {}, but the input has {} spatial axes",
           to_string(kernel), input.size());
    stride = by_axis("strides", 1);
    dilation = by_axis("dilations", 1);
    expect(std::ranges::min(stride) >= 1, "the strides are {}, expected 1 or more",
           to_string(stride));
    auto_pad = node.text("auto_pad", "NOTSET");
    expect(auto_pad == "NOTSET" || auto_pad == "VALID" || is_same(),
           "auto_pad is '{}', expected NOTSET, SAME_UPPER, SAME_LOWER or VALID", auto_pad);
  }

  static Dims spatial_part(const Shape& shape) {
    expect(shape.size() >= 3, "an input has shape {}, expected spatial axes", to_string(shape));
    return Dims(std::span(shape).subspan(2));
  }

  Dims by_axis(std::string_view name, Index otherwise, int each = 1) const {
    const Integers given = node.list(name);
    if (given.empty()) return Dims::filled(each * input.size(), otherwise);
    expect(std::ssize(given) == Index{each} * input.size(), "{} has {} values for {} spatial axes",
           name, given.size(), input.size());
    return within(std::string(name), [&] { return to_shape(given); });
  }

  bool is_same() const { return auto_pad == "SAME_UPPER" || auto_pad == "SAME_LOWER"; }
  Index reach(int axis) const { return (kernel[axis] - 1) * dilation[axis] + 1; }

  /// Shares each axis's total between its sides. SAME_UPPER gives an odd one to the end.
  Padding shared(const Dims& totals) const {
    Dims less = totals;
    Dims more = totals;
    for (int axis = 0; axis < totals.size(); ++axis) more[axis] -= less[axis] /= 2;
    return auto_pad == "SAME_UPPER" ? Padding::sides(less, more) : Padding::sides(more, less);
  }

  Padding padding() const {
    if (auto_pad == "VALID") return 0;
    if (!is_same()) {
      const Dims pads = by_axis("pads", 0, 2);
      return Padding::sides(Dims(std::span(pads).first(input.size())),
                            Dims(std::span(pads).last(input.size())));
    }
    if (std::ranges::max(stride) > 1) node.fix_extents();
    Dims totals;
    for (int axis = 0; axis < input.size(); ++axis) {
      totals.push_back(std::max<Index>(reach(axis) - 1 - (input[axis] - 1) % stride[axis], 0));
    }
    return shared(totals);
  }

  bool rounds_up() const { return auto_pad == "NOTSET" && node.integer("ceil_mode", 0) != 0; }

  Node& node;
  Dims input;
  Dims kernel;
  Dims stride;
  Dims dilation;
  std::string auto_pad;
};

/// PyTorch's newer exporter gives a convolution without a bias one of constant zeros.
Var bias_of(Node& node) {
  if (!node.has(2) || !node.value(2).known) return node.optional(2);
  const auto is_zero = [](double value) { return value == 0; };
  return std::ranges::all_of(node.known(2).values(), is_zero) ? Var() : node.input(2);
}

Value import_conv(Node& node) {
  const Window window(node, 1);
  return conv(node.input(0), node.input(1), bias_of(node),
              {window.stride, window.padding(), window.dilation, node.integer("group", 1)});
}

Value import_conv_transpose(Node& node) {
  const Window window(node, 1);
  ConvTransposeOptions options{window.stride, window.padding(), window.dilation,
                               node.integer("group", 1), window.by_axis("output_padding", 0)};
  const bool has_shape = !node.list("output_shape").empty();
  if (has_shape) node.fix_extents();
  if (has_shape || window.is_same()) {
    Dims totals = window.by_axis("output_shape", 0);
    for (int axis = 0; axis < totals.size(); ++axis) {
      const Index stretched = window.input[axis] * window.stride[axis];
      const Index unpadded = stretched - window.stride[axis] + window.reach(axis);
      const Index spare =
          unpadded + options.output_padding[axis] - (has_shape ? totals[axis] : stretched);
      totals[axis] = std::max<Index>(spare, 0);
      options.output_padding[axis] += totals[axis] - spare;
    }
    options.padding = window.shared(totals);
  }
  return conv_transpose(node.input(0), node.input(1), node.optional(2), options);
}

Value import_deform_conv(Node& node) {
  const Window window(node, 1);
  expect<Unsupported>(window.input.size() == 2, "it is supported only for two spatial axes");
  return deform_conv2d(node.input(0), node.input(2), node.optional(4), node.input(1),
                       node.optional(3), {window.stride, window.padding(), window.dilation});
}

Value import_max_pool(Node& node) {
  const Window window(node, {});
  return max_pool(node.input(0), {window.kernel, window.stride, window.padding(), window.dilation,
                                  window.rounds_up()});
}

Value import_average_pool(Node& node) {
  const Window window(node, {});
  expect<Unsupported>(window.dilation == Dims::filled(window.input.size(), 1),
                      "dilations are not supported");
  return avg_pool(node.input(0), {.kernel = window.kernel,
                                  .stride = window.stride,
                                  .padding = window.padding(),
                                  .round_up = window.rounds_up(),
                                  .count_padding = node.integer("count_include_pad", 0) != 0});
}

Value import_roi_align(Node& node) {
  expect<Unsupported>(node.text("mode", "avg") == "avg", "only the mode avg is supported");
  const std::string coordinates = node.text("coordinate_transformation_mode",
                                            node.opset() < 16 ? "output_half_pixel" : "half_pixel");
  expect(coordinates == "half_pixel" || coordinates == "output_half_pixel",
         "coordinate_transformation_mode is '{}', expected half_pixel or output_half_pixel",
         coordinates);
  const Var images = reshape(cast(node.input(2), node.reals()), {-1, 1});
  return roi_align(node.input(0), detach(concat({images, node.input(1)}, 1)),
                   {{node.integer("output_height", 1), node.integer("output_width", 1)},
                    node.real("spatial_scale", 1),
                    node.integer("sampling_ratio", 0),
                    coordinates == "half_pixel"});
}

Value import_grid_sample(Node& node) {
  expect<Unsupported>(node.shape(0).size() == 4, "a {}-D grid is not supported, only a 4-D one",
                      node.shape(1).size());
  // Before opset 20, linear and cubic were bilinear and bicubic.
  std::string mode = node.text("mode", "linear");
  if (mode.starts_with("bi")) mode.erase(0, 2);
  return grid_sample(
      node.input(0), node.input(1),
      {choice<GridMode>("mode", mode, kGridModes),
       choice<GridPadding>("padding_mode", node.text("padding_mode", "zeros"), kGridPaddings),
       node.integer("align_corners", 0) != 0});
}

}  // namespace

std::vector<Importer> window_importers() {
  return {
      {"AveragePool", "x", import_average_pool, Work::quadratic},
      {"Col2Im", "xk", import_col2im},
      {"Conv", "xw", import_conv, Work::quadratic},
      {"ConvTranspose", "xw", import_conv_transpose, Work::quadratic},
      {"DeformConv", "xwxwx", import_deform_conv, Work::quadratic},
      {"GlobalAveragePool", "x", [](Node& n) -> Value { return global_avg_pool(n.input(0)); }},
      {"GlobalMaxPool", "x", [](Node& n) -> Value { return global_max_pool(n.input(0)); }},
      {"GridSample", "x", import_grid_sample},
      {"MaxPool", "x", import_max_pool, Work::quadratic},
      {"Resize", "xk", import_resize},
      {"RoiAlign", "x", import_roi_align, Work::quadratic},
  };
}

}  // namespace gradine::io::onnx
