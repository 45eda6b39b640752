// Operators that move elements and compute nothing.
#include "io/onnx/importer.h"

namespace gradine::io::onnx {
namespace {

/// Gives the first input this shape. The axis of the batch stays open, so that the input can be
/// resized after the expression is built. Unless the batch leads, that is taken to be `open`.
Var reshaped(const Node& node, Shape shape, std::optional<Index> open = {}) {
  const Shape from = node.shape(0);
  expect(shape.product() == from.product(), "the shape {} cannot become {}", to_string(from),
         to_string(shape));
  if (!node.is_active(0) || shape.empty() || shape.product() == 0) {
    return reshape(node.input(0), shape);
  }
  const bool keeps_first = !from.empty() && shape[0] == from[0];
  if (node.batch_leads() || (keeps_first && !open)) open = 0;
  if (open == 0 && keeps_first && shape.size() == 2 && from.size() > 1) {
    return flatten(node.input(0));
  }
  const auto is_row = [](const Shape& s) { return s.size() > 1 && s[0] * s[1] == s.product(); };
  if (!is_row(from) || !is_row(shape)) node.fix_extents();
  if (open) shape[*open] = -1;
  return reshape(node.input(0), shape);
}

Value import_reshape(Node& node) {
  const Shape from = node.shape(0);
  Shape shape(node.known_list(1));
  std::optional<Index> open;
  for (int axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 0 && node.integer("allowzero", 0) == 0) {
      shape[axis] = from[resolved_axis(axis, from.size())];
    } else if (shape[axis] == -1 && !open) {
      open = axis;
      shape[axis] = 1;
    }
  }
  const Index rest = to_shape(shape).product();
  if (open && rest > 0) shape[*open] = from.product() / rest;
  return reshaped(node, shape, open);
}

Value import_flatten(Node& node) {
  const Shape from = node.shape(0);
  const Index given = node.integer("axis", 1);
  const Index* const cut =
      from.begin() + (given == from.size() ? given : resolved_axis(given, from.size()));
  return reshaped(node, {Shape(std::span(from.begin(), cut)).product(),
                         Shape(std::span(cut, from.end())).product()});
}

Value import_squeeze(Node& node) {
  const Shape from = node.shape(0);
  const Integers axes = squeezed_axes(node);
  Shape shape;
  for (int axis = 0; axis < from.size(); ++axis) {
    if (std::ranges::count(axes, axis) == 0) shape.push_back(from[axis]);
  }
  return reshaped(node, shape);
}

Value import_unsqueeze(Node& node) {
  const Shape from = node.shape(0);
  const Integers given = node.list("axes", 1);
  Shape shape = Shape::filled(std::min<Index>(from.size() + std::ssize(given), kMaxRank + 1), 1);
  const Integers axes = resolved_axes(given, shape.size());
  const Index* next = from.begin();
  for (int axis = 0; axis < shape.size(); ++axis) {
    if (std::ranges::count(axes, axis) == 0) shape[axis] = *next++;
  }
  return reshaped(node, shape);
}

Value import_transpose(Node& node) { return permute(node.input(0), Dims(transposed_axes(node))); }

/// The attribute `axis` of the first input, along which the node cuts or joins.
Index cut_axis(const Node& node) {
  return resolved_axis(node.integer("axis", 0), node.shape(0).size());
}

Value import_concat(Node& node) {
  std::vector<Var> parts(node.input_count());
  for (int i = 0; i < node.input_count(); ++i) parts[i] = node.input(i);
  return concat(parts, cut_axis(node));
}

Value import_split(Node& node) {
  const Index count = node.message().output_size();
  SplitOptions options{cut_axis(node), node.list("split", 1)};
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

/// PyTorch's `as_strided`, as after pooling in channels-last, picks a whole axis in order.
Value import_gather(Node& node) {
  const Index axis = cut_axis(node);
  const Var y = gather(node.input(0), node.input(1), axis);
  const Tensor& known = node.value(1).known;
  if (!known || known.count() > kMaxKnown) return y;
  const Integers indices = node.known_list(1);
  const Index extent = node.shape(0)[axis];
  for (const Index index : indices) {
    expect(index >= -extent && index < extent, "an index is {}, expected {} to {}", index, -extent,
           extent - 1);
  }
  return known.count() == extent && indices == counting(extent) ? reshaped(node, y.shape()) : y;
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
  const bool is_real = node.is_active(0) && !node.holds_integers(0);
  if (is_real && shape.size() == from.size() && shape[0] == from[0]) {
    // Unlike `broadcast`, a product leaves the batch size open.
    shape[0] = 1;
    return node.input(0) * broadcast(constant(1, node.reals()), shape);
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

/// All floating expressions have the network's type, so only casts from and to integers change one.
Value cast_to(Node& node, DType dtype) {
  if (node.folding || dtype == DType::u8) return converted(node.known(0), dtype);
  if (!is_floating(dtype)) return cast(node.input(0), dtype);
  return node.holds_integers(0) ? cast(node.input(0), node.reals()) : node.input(0);
}

/// Checks an image, and returns the side of a block.
Index block_size(Node& node) {
  const Index block = node.integer("blocksize", 0);
  expect(node.shape(0).size() == 4, "the input has shape {}, expected [N, C, H, W]",
         to_string(node.shape(0)));
  expect(block >= 1 && block <= kMaxKnown, "blocksize is {}, expected 1 to {}", block, kMaxKnown);
  return block;
}

bool has_depth_first(Node& node) {
  const std::string mode = node.text("mode", "DCR");
  expect(mode == "DCR" || mode == "CRD", "the mode is '{}', expected DCR or CRD", mode);
  return mode == "DCR";
}

Value import_depth_to_space(Node& node) {
  const Index b = block_size(node);
  const Shape s = node.shape(0);
  const Index c = s[1] / (b * b);
  const Var blocks = has_depth_first(node)
                         ? permute(reshaped(node, {s[0], b, b, c, s[2], s[3]}), {0, 3, 4, 1, 5, 2})
                         : permute(reshaped(node, {s[0], c, b, b, s[2], s[3]}), {0, 1, 4, 2, 5, 3});
  return reshape(blocks, {-1, c, s[2] * b, s[3] * b});
}

Value import_space_to_depth(Node& node) {
  const Index b = block_size(node);
  const Shape s = node.shape(0);
  const Var blocks = reshaped(node, {s[0], s[1], s[2] / b, b, s[3] / b, b});
  const Dims order = has_depth_first(node) ? Dims{0, 3, 5, 1, 2, 4} : Dims{0, 1, 3, 5, 2, 4};
  return reshape(permute(blocks, order), {-1, s[1] * b * b, s[2] / b, s[3] / b});
}

}  // namespace

Integers squeezed_axes(const Node& node) {
  const Shape from = node.shape(0);
  Integers axes = resolved_axes(node.list("axes", 1), from.size());
  if (!axes.empty()) return axes;
  axes = counting(from.size());
  std::erase_if(axes, [&](Index axis) { return from[axis] != 1; });
  return axes;
}

Integers transposed_axes(const Node& node) {
  const int rank = node.shape(0).size();
  Integers order = resolved_axes(node.list("perm"), rank);
  if (order.empty()) std::ranges::reverse(order = counting(rank));
  return order;
}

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
      {"Cast", "x", [](Node& n) { return cast_to(n, to_dtype(n.integer("to", 0))); }, true},
      {"CastLike", "xt", [](Node& n) { return cast_to(n, n.value(1).spec().dtype()); }, true},
      {"Concat", "x", import_concat, true},
      {"DepthToSpace", "x", import_depth_to_space},
      {"Expand", "xk", import_expand, true},
      {"Flatten", "x", import_flatten, true},
      {"Gather", "x", import_gather, true},
      {"Identity", "x", import_identity},
      {"Pad", "xk", import_pad, true},
      {"Reshape", "xk", import_reshape, true},
      {"Slice", "xk", import_slice, true},
      {"SpaceToDepth", "x", import_space_to_depth},
      {"Split", "xk", import_split, true},
      {"Squeeze", "xk", import_squeeze, true},
      {"Tile", "xk", import_tile, true},
      {"Transpose", "x", import_transpose, true},
      {"Unsqueeze", "xk", import_unsqueeze, true},
  };
}

}  // namespace gradine::io::onnx
