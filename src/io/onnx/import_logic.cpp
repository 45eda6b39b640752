// Comparisons, logic, and choices by a mask.
#include "io/onnx/importer.h"

namespace gradine::io::onnx {
namespace {

template <Var (*function)(const Var&, const Var&)>
Value relation(Node& node) {
  return function(node.input(0), node.input(1));
}

Value import_is_inf(Node& node) {
  const Var x = node.input(0);
  Var y = is_inf(x);
  if (node.integer("detect_negative", 1) == 0) y = logical_and(y, greater(x, 0));
  if (node.integer("detect_positive", 1) == 0) y = logical_and(y, less(x, 0));
  return y;
}

Value import_trilu(Node& node) {
  const Var x = node.input(0);
  const Var offsets = diagonal_offsets(node, x.shape());
  const double k = node.known_number(1, 0);
  const Var kept =
      node.integer("upper", 1) != 0 ? greater_equal(offsets, k) : less_equal(offsets, k);
  return where(kept, x, constant(0, x.dtype()));
}

Value import_eye_like(Node& node) {
  const Spec like = node.value(0).spec();
  const Var ones = equal(diagonal_offsets(node, like.shape()), node.integer("k", 0));
  return node.as_type(ones, to_dtype(node.integer("dtype", to_onnx_type(like.dtype()))));
}

}  // namespace

Var diagonal_offsets(const Node& node, const Shape& shape) {
  expect(shape.size() >= 2, "the input has shape {}, expected matrices", to_string(shape));
  node.fix_extents();
  const auto positions = [&](Index count) {
    node.spend(count);
    return constant(known_integers(counting(count)));
  };
  return positions(shape.back()) - reshape(positions(shape[shape.size() - 2]), {-1, 1});
}

std::vector<Importer> logic_importers() {
  return {
      {"And", "i", relation<logical_and>},
      {"Equal", "i", relation<equal>},
      {"EyeLike", "i", import_eye_like},
      {"Greater", "i", relation<greater>},
      {"GreaterOrEqual", "i", relation<greater_equal>},
      {"IsInf", "i", import_is_inf},
      {"IsNaN", "i", unary<is_nan>},
      {"Less", "i", relation<less>},
      {"LessOrEqual", "i", relation<less_equal>},
      {"Not", "i", unary<logical_not>},
      {"Or", "i", relation<logical_or>},
      {"Trilu", "xk", import_trilu},
      {"Where", "ix", [](Node& n) -> Value { return where(n.input(0), n.input(1), n.input(2)); }},
      {"Xor", "i", relation<logical_xor>},
  };
}

}  // namespace gradine::io::onnx
