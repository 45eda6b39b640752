// Elementwise operators and reductions.
#include <cmath>

#include "io/onnx/importer.h"

namespace gradine::io::onnx {
namespace {

template <Var (*function)(const Var&)>
Value unary(Node& node) {
  return function(node.input(0));
}

/// Joins all inputs from the left.
template <class Join>
Value joined(Node& node, const Join& join) {
  Var y = node.input(0);
  for (int i = 1; i < node.input_count(); ++i) {
    const Var next = node.holds_integers(i) ? cast(node.input(i), node.reals()) : node.input(i);
    y = recognized(join(y, next));
  }
  return y;
}

template <class Join>
Value binary(Node& node, const Join& join) {
  expect(node.input_count() == 2, "it has {} inputs, expected 2", node.input_count());
  return joined(node, join);
}

Value import_pow(Node& node) {
  return binary(node, [](const Var& a, const Var& b) { return pow(a, b); });
}

Value import_clip(Node& node) {
  const ClipOptions none;
  const double max = node.known_number(2, none.max);
  const double min = node.known_number(1, none.min);
  return min == 0 && max == 6 ? relu6(node.input(0)) : clip(node.input(0), {min, max});
}

Value import_hard_sigmoid(Node& node) {
  const double alpha = node.real("alpha", 0.2);
  const double beta = node.real("beta", 0.5);
  if (std::abs(6 * alpha - 1) < 1e-6 && beta == 0.5) return hard_sigmoid(node.input(0));
  return clip(node.input(0) * alpha + beta, {0, 1});
}

Value import_gelu(Node& node) {
  const std::string form = node.text("approximate", "none");
  expect(form == "none" || form == "tanh", "approximate is '{}', expected none or tanh", form);
  return gelu(node.input(0), {form == "tanh" ? GeluForm::tanh : GeluForm::erf});
}

/// Unlike `relu`, these share the gradient at 0, as the smooth functions made of them need.
Var positive_part(const Var& x) { return maximum(x, constant(0, x.dtype())); }
Var negative_part(const Var& x) { return minimum(x, constant(0, x.dtype())); }

Var softplus(const Var& x) { return positive_part(x) + log(1 + exp(-abs(x))); }
Var mish(const Var& x) { return x * tanh(softplus(x)); }

Value import_elu(Node& node) {
  const Var x = node.input(0);
  return positive_part(x) + node.real("alpha", 1) * (exp(negative_part(x)) - 1);
}

Value import_swish(Node& node) {
  const Var x = node.input(0);
  const double alpha = node.real("alpha", 1);
  return alpha == 1 ? silu(x) : x * sigmoid(alpha * x);
}

Value import_prelu(Node& node) {
  const Var x = node.input(0);
  const Var slope = node.input(1);
  const Index count = slope.spec().count();
  // The slope broadcasts from the last axis, so its first is on the channels if it has one less.
  const int channels = slope.spec().rank() - x.spec().rank() + 1;
  const bool by_channel =
      x.spec().rank() >= 2 && (channels == 0 || channels == 1) && slope.shape()[channels] == count;
  if (by_channel || (count == 1 && channels <= 1)) return prelu(x, reshape(slope, {count}));
  return positive_part(x) + slope * negative_part(x);
}

/// The rectifier changes no value. It stops the root's infinite slope at a vector of zeros.
Var root_sum_of_squares(const Var& x, const ReduceOptions& options) {
  return sqrt(relu(sum(x * x, options)));
}

Var smallest(const Var& x, const ReduceOptions& options) { return -max(-x, options); }

/// Over all spatial axes of an image, that is global pooling.
Var average(const Var& x, const ReduceOptions& options) {
  const bool is_spatial = options.axes == Dims{2, 3} || options.axes == Dims{3, 2};
  if (x.spec().rank() != 4 || !is_spatial || x.spec().count() == 0) return mean(x, options);
  return options.keep_dims ? global_avg_pool(x) : flatten(global_avg_pool(x));
}

template <Var (*function)(const Var&, const ReduceOptions&)>
Value reduction(Node& node) {
  const Var x = node.input(0);
  expect<Unsupported>(is_floating(x.dtype()), "it is supported only for floating types");
  const Integers axes = reduced_axes(node);
  if (axes.empty() && node.integer("noop_with_empty_axes", 0) != 0) {
    return function == root_sum_of_squares ? abs(x) : x;
  }
  return function(x, {Dims(axes), node.integer("keepdims", 1) != 0});
}

}  // namespace

Integers reduced_axes(const Node& node) {
  const int rank = node.shape(0).size();
  const Integers axes = resolved_axes(node.list("axes", 1), rank);
  return axes.empty() && node.integer("noop_with_empty_axes", 0) == 0 ? counting(rank) : axes;
}

std::vector<Importer> arithmetic_importers() {
  return {
      {"Abs", "x", unary<abs>},
      {"Add", "x", [](Node& n) { return binary(n, std::plus()); }},
      {"Clip", "xk", import_clip},
      {"Div", "x", [](Node& n) { return binary(n, std::divides()); }},
      {"Elu", "x", import_elu},
      {"Erf", "x", unary<erf>},
      {"Exp", "x", unary<exp>},
      {"Gelu", "x", import_gelu},
      {"HardSigmoid", "x", import_hard_sigmoid},
      {"HardSwish", "x", unary<hard_swish>},
      {"LeakyRelu", "x",
       [](Node& n) -> Value { return leaky_relu(n.input(0), {n.real("alpha", 0.01)}); }},
      {"Log", "x", unary<log>},
      {"Max", "x", [](Node& n) { return joined(n, maximum); }},
      {"Min", "x", [](Node& n) { return joined(n, minimum); }},
      {"Mish", "x", unary<mish>},
      {"Mul", "x", [](Node& n) { return binary(n, std::multiplies()); }},
      {"Neg", "x", [](Node& n) -> Value { return -n.input(0); }},
      {"Pow", "x", import_pow},
      {"PRelu", "xw", import_prelu},
      {"Reciprocal", "x", [](Node& n) -> Value { return 1 / n.input(0); }},
      {"ReduceL2", "xk", reduction<root_sum_of_squares>},
      {"ReduceMax", "xk", reduction<max>},
      {"ReduceMean", "xk", reduction<average>},
      {"ReduceMin", "xk", reduction<smallest>},
      {"ReduceSum", "xk", reduction<sum>},
      {"Relu", "x", unary<relu>},
      {"Sigmoid", "x", unary<sigmoid>},
      {"Softplus", "x", unary<softplus>},
      {"Sqrt", "x", unary<sqrt>},
      {"Sub", "x", [](Node& n) { return binary(n, std::minus()); }},
      {"Sum", "x", [](Node& n) { return joined(n, std::plus()); }},
      {"Swish", "x", import_swish},
      {"Tanh", "x", unary<tanh>},
  };
}

}  // namespace gradine::io::onnx
