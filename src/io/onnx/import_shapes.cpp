// Operators that keep all elements, and give them another shape or order.
#include "io/onnx/importer.h"

namespace gradine::io::onnx {
namespace {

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

Var reshaped(const Node& node, Shape shape, std::optional<Index> open) {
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

std::vector<Importer> shape_importers() {
  return {
      {"DepthToSpace", "x", import_depth_to_space},
      {"Flatten", "x", import_flatten},
      {"Reshape", "xk", import_reshape},
      {"SpaceToDepth", "x", import_space_to_depth},
      {"Squeeze", "xk", import_squeeze},
      {"Transpose", "x", import_transpose},
      {"Unsqueeze", "xk", import_unsqueeze},
  };
}

}  // namespace gradine::io::onnx
