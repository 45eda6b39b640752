// Elementwise arithmetic and activations.
#include <cmath>

#include "io/onnx/importer.h"

namespace gradine::io::onnx {
namespace {

/// Joins all inputs from the left.
template <class Join>
Value joined(Node& node, const Join& join) {
  Var y = node.input(0);
  for (int i = 1; i < node.input_count(); ++i) y = recognized(join(y, node.input(i)));
  return y;
}

template <class Join>
Value binary(Node& node, const Join& join) {
  expect(node.input_count() == 2, "it has {} inputs, expected 2", node.input_count());
  return joined(node, join);
}

void expect_divisor(const Node& node) {
  if (!node.folding || !node.holds_integers(1)) return;
  expect(std::ranges::count(node.known_list(1), 0) == 0, "it divides an integer by 0");
}

Value import_div(Node& node) {
  expect_divisor(node);
  return node.holds_integers(0) ? binary(node, whole_quotient) : binary(node, std::divides());
}

Value import_mod(Node& node) {
  expect_divisor(node);
  const Var a = node.input(0);
  return node.integer("fmod", 0) != 0 ? fmod(a, node.input(1)) : remainder(a, node.input(1));
}

/// By the C library. The kernel's last bit may be off, and 1369 ** 0.5 must not be 36.999….
Var rounded_power(const Var& a, const Var& b) {
  const Shape shape = common_shape(a.shape(), b.shape());
  std::vector<double> values = broadcast(a, shape).storage().values();
  std::ranges::transform(values, broadcast(b, shape).storage().values(), values.begin(),
                         [](double base, double exponent) { return std::pow(base, exponent); });
  return constant(known_tensor(shape, DType::f64, values));
}

/// It has the type of the base.
Value import_pow(Node& node) {
  const Var a = node.input(0);
  const Var b = node.input(1);
  const bool is_real = is_floating(a.dtype()) || is_floating(b.dtype());
  const Var y = node.folding && is_real ? rounded_power(a, b) : recognized(pow(a, b));
  return is_floating(a.dtype()) ? y : converted(y, a.dtype());
}

Value import_clip(Node& node) {
  Var y = node.input(0);
  if (node.holds_integers(0)) {
    // The bounds of `clip` are doubles, which do not hold every i64.
    const auto bound = [&](int i) { return constant(ops::reshape(node.known(i), Shape())); };
    if (node.has(1)) y = maximum(y, bound(1));
    return node.has(2) ? minimum(y, bound(2)) : y;
  }
  const ClipOptions none;
  const double max = node.known_number(2, none.max);
  const double min = node.known_number(1, none.min);
  return min == 0 && max == 6 ? relu6(y) : clip(y, {min, max});
}

Var sign(const Var& x) { return where(greater(x, 0), 1, where(less(x, 0), -1, detach(x))); }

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

}  // namespace

Var whole_quotient(const Var& a, const Var& b) { return floor_divide(a - fmod(a, b), b); }

std::vector<Importer> arithmetic_importers() {
  return {
      {"Abs", "x", unary<abs>},
      {"Add", "x", [](Node& n) { return binary(n, std::plus()); }},
      {"Ceil", "i", unary<ceil>},
      {"Clip", "xk", import_clip},
      {"Cos", "x", unary<cos>},
      {"Div", "x", import_div},
      {"Elu", "x", import_elu},
      {"Erf", "x", unary<erf>},
      {"Exp", "x", unary<exp>},
      {"Floor", "i", unary<floor>},
      {"Gelu", "x", import_gelu},
      {"HardSigmoid", "x", import_hard_sigmoid},
      {"HardSwish", "x", unary<hard_swish>},
      {"LeakyRelu", "x",
       [](Node& n) -> Value { return leaky_relu(n.input(0), {n.real("alpha", 0.01)}); }},
      {"Log", "x", unary<log>},
      {"Max", "x", [](Node& n) { return joined(n, maximum); }},
      {"Min", "x", [](Node& n) { return joined(n, minimum); }},
      {"Mish", "x", unary<mish>},
      {"Mod", "x", import_mod},
      {"Mul", "x", [](Node& n) { return binary(n, std::multiplies()); }},
      {"Neg", "x", [](Node& n) -> Value { return -n.input(0); }},
      {"Pow", "x", import_pow},
      {"PRelu", "xw", import_prelu},
      {"Reciprocal", "x", [](Node& n) -> Value { return 1 / n.input(0); }},
      {"Relu", "x", unary<relu>},
      {"Round", "i", unary<round>},
      {"Sigmoid", "x", unary<sigmoid>},
      {"Sign", "i", unary<sign>},
      {"Sin", "x", unary<sin>},
      {"Softplus", "x", unary<softplus>},
      {"Sqrt", "x", unary<sqrt>},
      {"Sub", "x", [](Node& n) { return binary(n, std::minus()); }},
      {"Sum", "x", [](Node& n) { return joined(n, std::plus()); }},
      {"Swish", "x", import_swish},
      {"Tanh", "x", unary<tanh>},
  };
}

}  // namespace gradine::io::onnx
