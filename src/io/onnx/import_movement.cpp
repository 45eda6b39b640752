// Operators that cut, join, pick, repeat or convert elements, and compute nothing.
#include "io/onnx/importer.h"

namespace gradine::io::onnx {
namespace {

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

Index resolved_index(Index index, Index extent) {
  expect(index >= -extent && index < extent, "an index is {}, expected {} to {}", index, -extent,
         extent - 1);
  return index < 0 ? index + extent : index;
}

/// PyTorch's `as_strided`, as after pooling in channels-last, picks a whole axis in order.
Value import_gather(Node& node) {
  const Index axis = cut_axis(node);
  const Var y = gather(node.input(0), node.input(1), axis);
  const Tensor& known = node.value(1).known;
  if (!known || known.count() > kMaxKnown) return y;
  Integers indices = node.known_list(1);
  const Index extent = node.shape(0)[axis];
  for (Index& index : indices) index = resolved_index(index, extent);
  return known.count() == extent && indices == counting(extent) ? reshaped(node, y.shape()) : y;
}

/// A gather from the indexed axes, taken as one.
Value import_gather_nd(Node& node) {
  const Shape from = node.shape(0);
  const Shape given = node.shape(1);
  const Index shared = node.integer("batch_dims", 0);
  expect(shared >= 0 && shared < given.size() && given.back() >= 1 &&
             indexed_axes(node) <= from.size() &&
             std::equal(given.begin(), given.begin() + shared, from.begin()),
         "indices of shape {} do not fit data of shape {}", to_string(given), to_string(from));
  const Integers indices = node.known_list(1);
  const Shape picks = Shape(std::span(given).first(given.size() - 1));
  const Index each = Shape(std::span(picks).subspan(shared)).product();
  Integers rows;
  for (auto index = indices.begin(); index != indices.end();) {
    Index row = std::ssize(rows) / each;
    for (const Index extent : std::span(from).subspan(shared, given.back())) {
      row = row * extent + resolved_index(*index++, extent);
    }
    rows.push_back(row);
  }
  Shape flat{Shape(std::span(from).first(indexed_axes(node))).product()};
  for (const Index extent : std::span(from).subspan(indexed_axes(node))) flat.push_back(extent);
  // That is where a batch is put for this operator.
  if (node.batch_leads() && node.is_active(0)) flat[flat.size() - 1] = -1;
  node.fix_extents();
  return gather(reshape(node.input(0), flat), constant(ops::reshape(known_integers(rows), picks)));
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
      {"Cast", "x", [](Node& n) { return cast_to(n, to_dtype(n.integer("to", 0))); }, true},
      {"CastLike", "xt", [](Node& n) { return cast_to(n, n.value(1).spec().dtype()); }, true},
      {"Concat", "x", import_concat, true},
      {"Expand", "xk", import_expand, true},
      {"Gather", "x", import_gather, true},
      {"GatherND", "xk", import_gather_nd, true},
      {"Identity", "x", import_identity},
      {"Pad", "xk", import_pad, true},
      {"Slice", "xk", import_slice, true},
      {"Split", "xk", import_split, true},
      {"Tile", "xk", import_tile, true},
  };
}

}  // namespace gradine::io::onnx
