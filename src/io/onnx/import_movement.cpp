// Operators that cut, join, repeat or convert elements, and compute nothing.
#include "io/onnx/importer.h"

namespace gradine::io::onnx {
namespace {

Value import_concat(Node& node) {
  std::vector<Var> parts(node.input_count());
  for (int i = 0; i < node.input_count(); ++i) parts[i] = node.input(i);
  return concat(parts, line_axis(node));
}

Value import_split(Node& node) {
  const Index count = node.message().output_size();
  SplitOptions options{line_axis(node), node.list("split", 1)};
  if (options.axis != 1) node.fix_extents();
  if (options.sizes.empty()) options.parts = count;
  expect(options.sizes.empty() || std::ssize(options.sizes) == count,
         "it makes {} parts, but has {} outputs", options.sizes.size(), count);
  const std::vector<Var> parts = split(node.input(0), options);
  node.further.assign(parts.begin() + 1, parts.end());
  return parts[0];
}

Value import_slice(Node& node) {
  const SliceOptions options = slice_options(node, node.shape(0));
  if (options.axes != slice_options(node).axes) node.fix_extents();
  return options.axes.empty() ? node.input(0) : slice(node.input(0), options);
}

Value import_pad(Node& node) {
  const PadOptions options = pad_options(node);
  return options.axes.empty() ? node.input(0) : pad(node.input(0), options);
}

Value import_expand(Node& node) {
  const Shape from = node.shape(0);
  Shape shape = common_shape(from, to_shape(node.known_list(1)));
  node.fix_extents();
  if (shape == from) return node.input(0);
  if (node.is_active(0) && shape.size() == from.size() && shape[0] == from[0]) {
    // Unlike `broadcast`, a product leaves the batch size open.
    shape[0] = 1;
    const DType dtype = node.holds_integers(0) ? node.input(0).dtype() : node.reals();
    return node.input(0) * broadcast(constant(1, dtype), shape);
  }
  return broadcast(node.input(0), shape);
}

/// By doubling, so that the expression stays small.
Var repeated(const Var& x, Index times, int axis) {
  if (times == 1) return x;
  std::vector<Var> parts(2, repeated(x, times / 2, axis));
  if (times % 2 == 1) parts.push_back(x);
  return concat(parts, axis);
}

/// The copy shares the expression of a constant, which would otherwise be made for each.
Value import_identity(Node& node) {
  node.value(0).expression(node.reals());
  return node.value(0);
}

Value import_tile(Node& node) {
  Var y = node.input(0);
  const Integers repeats = node.known_list(1);
  expect(std::ssize(repeats) == y.spec().rank(), "it has {} repeats for {} axes", repeats.size(),
         y.spec().rank());
  for (int axis = 0; axis < y.spec().rank(); ++axis) {
    if (repeats[axis] == 1) continue;
    expect(repeats[axis] > 0, "it repeats {} times, expected 1 or more", repeats[axis]);
    y = repeated(y, repeats[axis], axis);
  }
  return y;
}

Value import_cast(Node& node) {
  return node.as_type(node.input(0), to_dtype(node.integer("to", 0)));
}

Value import_cast_like(Node& node) {
  return node.as_type(node.input(0), node.value(1).spec().dtype());
}

}  // namespace

SliceOptions slice_options(const Node& node, const std::optional<Shape>& given) {
  const Shape shape = given.value_or(Shape::filled(node.shape(0).size(), kMaxExtent));
  const Integers begin = node.known_list(1);
  const Integers end = node.known_list(2);
  const Integers step = node.has(4) ? node.known_list(4) : Integers(begin.size(), 1);
  const Integers axes =
      resolved_axes(node.has(3) ? node.known_list(3) : counting(std::ssize(begin)), shape.size());
  expect(end.size() == begin.size() && step.size() == begin.size() && axes.size() == begin.size(),
         "its starts, ends, axes and steps differ in length");
  SliceOptions options{.step = Ints()};
  for (std::size_t i = 0; i < axes.size(); ++i) {
    // Exporters write `x[:, :8]` as a slice of the whole batch, and then one of the channels.
    if (begin[i] == 0 && end[i] >= shape[axes[i]] && step[i] == 1) continue;
    options.axes.push_back(axes[i]);
    options.begin.push_back(begin[i]);
    options.end.push_back(end[i]);
    options.step.push_back(step[i]);
  }
  return options;
}

PadOptions pad_options(const Node& node) {
  const std::string mode = node.text("mode", "constant");
  expect<Unsupported>(mode == "constant" || mode == "reflect" || mode == "edge",
                      "the mode '{}' is not supported", mode);
  const int rank = node.shape(0).size();
  const Integers axes = node.has(3) ? resolved_axes(node.known_list(3), rank) : counting(rank);
  const Integers pads = node.known_list(1);
  expect(pads.size() == 2 * axes.size(), "it has {} pads, expected {}", pads.size(),
         2 * axes.size());
  PadOptions options{.before = Ints(), .after = Ints(), .value = node.known_number(2, 0)};
  if (mode != "constant") options.mode = mode == "edge" ? PadMode::replicate : PadMode::reflect;
  for (std::size_t i = 0; i < axes.size(); ++i) {
    if (pads[i] == 0 && pads[axes.size() + i] == 0) continue;
    options.axes.push_back(axes[i]);
    options.before.push_back(pads[i]);
    options.after.push_back(pads[axes.size() + i]);
  }
  return options;
}

std::vector<Importer> movement_importers() {
  return {
      {"Cast", "x", import_cast},         {"CastLike", "xt", import_cast_like},
      {"Concat", "x", import_concat},     {"Expand", "xk", import_expand},
      {"Identity", "x", import_identity}, {"Pad", "xk", import_pad},
      {"Slice", "xk", import_slice},      {"Split", "xk", import_split},
      {"Tile", "xk", import_tile},
  };
}

}  // namespace gradine::io::onnx
