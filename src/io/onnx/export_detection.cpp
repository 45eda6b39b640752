// Our operators that sample images and compare boxes. Those that ONNX lacks are spelled out.
#include "io/onnx/exporter.h"

namespace gradine::io::onnx {
namespace {

std::string export_grid_sample(const Step& s) {
  const auto& [mode, padding, align_corners] = s.options<GridSampleOptions>();
  return s.out.node("GridSample", s.in,
                    {{"mode", kGridModes.at(static_cast<std::size_t>(mode))},
                     {"padding_mode", kGridPaddings.at(static_cast<std::size_t>(padding))},
                     {"align_corners", Index{align_corners}}});
}

/// A grid sample for each level, on an image for each head, as Deformable DETR has it.
std::string export_ms_deform_attn(const Step& s) {
  expect<Unsupported>(operation_of(s.operand(1)).op == "constant",
                      "its spatial_shapes are not a constant");
  const Integers extents = elements_of<Index>(s.operand(1).storage());
  const Shape shape = s.shape(3);
  const Index queries = shape[1];
  const Index heads = shape[2];
  const Index points = shape[4];
  const Index depth = s.shape(0)[3];
  const Var images = permute(s.operand(0), {0, 2, 3, 1});
  const Var grids = permute(2 * s.operand(3) - 1, {0, 2, 3, 1, 4, 5});
  const Var weights = permute(s.operand(4), {0, 2, 3, 1, 4});
  Var y;
  for (Index level = 0, start = 0; level < shape[3]; ++level) {
    const Index height = extents[2 * level];
    const Index width = extents[2 * level + 1];
    const Var image = slice(images, {.axes = 3, .begin = start, .end = start + height * width});
    start += height * width;
    const SliceOptions own{.axes = 2, .begin = level, .end = level + 1};
    const Var samples = grid_sample(reshape(image, {-1, depth, height, width}),
                                    reshape(slice(grids, own), {-1, queries, points, 2}));
    const Var term = samples * reshape(slice(weights, own), {-1, 1, queries, points});
    y = y ? y + term : term;
  }
  expect<Unsupported>(static_cast<bool>(y), "it has no level");
  return s.write(permute(reshape(sum(y, {.axes = 3}), {-1, heads * depth, queries}), {0, 2, 1}));
}

/// Corners along the last axis.
struct BoxCorners {
  Var low;
  Var high;

  Var area() const {
    const Var sides = relu(high - low);
    return gather(sides, constant(0, DType::i64), -1) * gather(sides, constant(1, DType::i64), -1);
  }
};

/// With an axis of extent 1 before this one, which counts from the end.
BoxCorners corners_of(const Var& boxes, int axis) {
  Integers shape = listed(boxes.shape());
  shape.insert(shape.end() + axis, 1);
  const Var wide = reshape(boxes, Shape(shape));
  return {slice(wide, {.axes = -1, .end = 2}), slice(wide, {.axes = -1, .begin = 2})};
}

Var share_of(const Var& part, const Var& whole) { return part / where(equal(whole, 0), 1, whole); }

template <bool kGeneralized>
std::string export_box_iou(const Step& s) {
  const BoxCorners a = corners_of(s.operand(0), -1);
  const BoxCorners b = corners_of(s.operand(1), -2);
  const Var both = BoxCorners{maximum(a.low, b.low), minimum(a.high, b.high)}.area();
  const Var either = a.area() + b.area() - both;
  if (!kGeneralized) return s.write(share_of(both, either));
  const Var hull = BoxCorners{minimum(a.low, b.low), maximum(a.high, b.high)}.area();
  return s.write(share_of(both, either) - share_of(hull - either, hull));
}

}  // namespace

Exporters detection_exporters() {
  return {
      {"box_iou", export_box_iou<false>},
      {"generalized_box_iou", export_box_iou<true>},
      {"grid_sample", export_grid_sample},
      {"ms_deform_attn", export_ms_deform_attn},
  };
}

}  // namespace gradine::io::onnx
