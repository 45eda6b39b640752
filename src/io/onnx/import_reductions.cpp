// Reductions, and the operators that order or add up each line along an axis.
#include "io/onnx/importer.h"

namespace gradine::io::onnx {
namespace {

/// The rectifier changes no value. It stops the root's infinite slope at a vector of zeros.
Var root_sum_of_squares(const Var& x, const ReduceOptions& options) {
  return sqrt(relu(sum(x * x, options)));
}

Var largest(const Var& x, const ReduceOptions& options) {
  return x.dtype() == DType::boolean ? any(x, options) : max(x, options);
}

Var smallest(const Var& x, const ReduceOptions& options) {
  return x.dtype() == DType::boolean ? all(x, options) : min(x, options);
}

/// Over all spatial axes of an image, that is global pooling.
Var average(const Var& x, const ReduceOptions& options) {
  if (!is_floating(x.dtype())) {
    const Var total = sum(x, options);
    const Index count = x.spec().count() / std::max<Index>(total.spec().count(), 1);
    return whole_quotient(total, constant(count, DType::i64));
  }
  const bool is_spatial = options.axes == Dims{2, 3} || options.axes == Dims{3, 2};
  if (x.spec().rank() != 4 || !is_spatial || x.spec().count() == 0) return mean(x, options);
  return options.keep_dims ? global_avg_pool(x) : flatten(global_avg_pool(x));
}

/// Multiplies neighbours until one is left, and the sum of that drops the axes.
Var product(const Var& x, const ReduceOptions& options) {
  Var y = x;
  for (const Index axis : options.axes) {
    for (Index extent = 0; (extent = y.shape()[axis]) != 1;) {
      const Var even = pad(y, {.axes = axis, .after = extent == 0 ? 2 : extent % 2, .value = 1});
      y = slice(even, {.axes = axis, .begin = 0, .step = 2}) *
          slice(even, {.axes = axis, .begin = 1, .step = 2});
    }
  }
  return sum(y, options);
}

/// Sums of integers are i64 here, and keep their type in ONNX.
Var in_type_of(const Var& x, const Var& y) {
  return is_floating(x.dtype()) ? y : converted(y, x.dtype());
}

template <Var (*function)(const Var&, const ReduceOptions&)>
Value reduction(Node& node) {
  const Var x = node.input(0);
  const Integers axes = reduced_axes(node);
  if (axes.empty() && node.integer("noop_with_empty_axes", 0) != 0) {
    return function == root_sum_of_squares ? abs(x) : x;
  }
  if (function == product || (function == average && node.holds_integers(0))) node.fix_extents();
  return in_type_of(x, function(x, {Dims(axes), node.integer("keepdims", 1) != 0}));
}

template <Var (*function)(const Var&, const ArgmaxOptions&)>
Value extreme_index(Node& node) {
  const Var x = node.input(0);
  const Index axis = line_axis(node);
  const ArgmaxOptions options{axis, node.integer("keepdims", 1) != 0};
  if (node.integer("select_last_index", 0) == 0) return function(x, options);
  node.fix_extents();
  return (x.shape()[axis] - 1) - function(slice(x, {.axes = axis, .step = -1}), options);
}

Value import_topk(Node& node) {
  const Integers k = node.known_list(1);
  expect(k.size() == 1, "input 1 has {} values, expected one", k.size());
  const auto [values, indices] =
      topk(node.input(0), {k[0], line_axis(node), node.integer("largest", 1) != 0});
  node.further = {indices};
  return values;
}

Value import_cumsum(Node& node) {
  const Var x = node.input(0);
  return in_type_of(x, cumsum(x, {line_axis(node), node.integer("exclusive", 0) != 0,
                                  node.integer("reverse", 0) != 0}));
}

}  // namespace

Integers reduced_axes(const Node& node) {
  const int rank = node.shape(0).size();
  const Integers axes = resolved_axes(node.list("axes", 1), rank);
  return axes.empty() && node.integer("noop_with_empty_axes", 0) == 0 ? counting(rank) : axes;
}

Index line_axis(const Node& node) {
  const std::string& op = node.message().op_type();
  const Integers axes =
      op == "CumSum" ? node.known_list(1) : Integers{node.integer("axis", op == "TopK" ? -1 : 0)};
  expect(axes.size() == 1, "it has {} axes, expected one", axes.size());
  return resolved_axis(axes[0], node.shape(0).size());
}

std::vector<Importer> reduction_importers() {
  return {
      {"ArgMax", "i", extreme_index<argmax>},   {"ArgMin", "i", extreme_index<argmin>},
      {"CumSum", "xk", import_cumsum},          {"ReduceL2", "xk", reduction<root_sum_of_squares>},
      {"ReduceMax", "xk", reduction<largest>},  {"ReduceMean", "xk", reduction<average>},
      {"ReduceMin", "xk", reduction<smallest>}, {"ReduceProd", "xk", reduction<product>},
      {"ReduceSum", "xk", reduction<sum>},      {"TopK", "xk", import_topk},
  };
}

}  // namespace gradine::io::onnx
