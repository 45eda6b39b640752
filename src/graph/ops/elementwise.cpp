#include <gradine/ops/logic.h>

#include "graph/apply.h"

namespace gradine {

using graph::apply;

namespace {

/// A number as an operand beside `other`. An integer's type serves if it holds the number, and
/// otherwise i64, or for a fraction `inexact`.
Var number(double value, const Var& other, DType inexact = DType::f32) {
  if (is_floating(other.dtype())) return constant(value, DType::f64);
  for (const DType dtype : {other.dtype(), DType::i64}) {
    const Tensor held = Tensor::from_values(Spec({}, dtype), {value});
    if (is_integer(dtype) && held.values()[0] == value) return constant(held);
  }
  return constant(value, inexact);
}

/// The same where no arithmetic follows, so that the number is rounded as `other` was.
Var number_like(double value, const Var& other, DType inexact) {
  return is_floating(other.dtype()) ? constant(value, other.dtype())
                                    : number(value, other, inexact);
}

/// A number yields to the type of an `other` that has axes. Without them, it has to be told to.
Var with_number(std::string_view op, std::vector<Var> operands, const Var& other) {
  const bool would_widen = other.shape().empty() && is_floating(other.dtype());
  return apply(op, std::move(operands), {}, {graph::like(would_widen ? other : Var())});
}

Var compare(std::string_view op, const Var& a, double b) {
  return apply(op, {a, number_like(b, a, DType::f64)});
}

}  // namespace

Var relu(const Var& x) { return apply("relu", {x}); }
Var relu6(const Var& x) { return apply("relu6", {x}); }
Var prelu(const Var& x, const Var& slope) { return apply("prelu", {x, slope}); }
Var leaky_relu(const Var& x, const LeakyReluOptions& options) {
  return apply("leaky_relu", {x}, options);
}
Var sigmoid(const Var& x) { return apply("sigmoid", {x}); }
Var tanh(const Var& x) { return apply("tanh", {x}); }
Var silu(const Var& x) { return apply("silu", {x}); }
Var gelu(const Var& x, const GeluOptions& options) { return apply("gelu", {x}, options); }
Var hard_sigmoid(const Var& x) { return apply("hard_sigmoid", {x}); }
Var hard_swish(const Var& x) { return apply("hard_swish", {x}); }
Var clip(const Var& x, const ClipOptions& options) { return apply("clip", {x}, options); }
Var abs(const Var& x) { return apply("abs", {x}); }
Var exp(const Var& x) { return apply("exp", {x}); }
Var log(const Var& x) { return apply("log", {x}); }
Var sqrt(const Var& x) { return apply("sqrt", {x}); }
Var erf(const Var& x) { return apply("erf", {x}); }
Var sin(const Var& x) { return apply("sin", {x}); }
Var cos(const Var& x) { return apply("cos", {x}); }
Var floor(const Var& x) { return apply("floor", {x}); }
Var ceil(const Var& x) { return apply("ceil", {x}); }
Var round(const Var& x) { return apply("round", {x}); }
Var trunc(const Var& x) { return apply("trunc", {x}); }

Var operator-(const Var& x) { return apply("neg", {x}); }
Var operator+(const Var& a, const Var& b) { return apply("add", {a, b}); }
Var operator-(const Var& a, const Var& b) { return apply("sub", {a, b}); }
Var operator*(const Var& a, const Var& b) { return apply("mul", {a, b}); }
Var operator/(const Var& a, const Var& b) { return apply("div", {a, b}); }
Var floor_divide(const Var& a, const Var& b) { return apply("floor_divide", {a, b}); }
Var remainder(const Var& a, const Var& b) { return apply("remainder", {a, b}); }
Var fmod(const Var& a, const Var& b) { return apply("fmod", {a, b}); }
Var pow(const Var& a, const Var& b) { return apply("pow", {a, b}); }
Var maximum(const Var& a, const Var& b) { return apply("maximum", {a, b}); }
Var minimum(const Var& a, const Var& b) { return apply("minimum", {a, b}); }

Var operator+(const Var& a, double b) { return with_number("add", {a, number(b, a)}, a); }
Var operator+(double a, const Var& b) { return with_number("add", {number(a, b), b}, b); }
Var operator-(const Var& a, double b) { return with_number("sub", {a, number(b, a)}, a); }
Var operator-(double a, const Var& b) { return with_number("sub", {number(a, b), b}, b); }
Var operator*(const Var& a, double b) { return with_number("mul", {a, number(b, a)}, a); }
Var operator*(double a, const Var& b) { return with_number("mul", {number(a, b), b}, b); }
Var operator/(const Var& a, double b) { return with_number("div", {a, number(b, a)}, a); }
Var operator/(double a, const Var& b) { return with_number("div", {number(a, b), b}, b); }
Var pow(const Var& a, double b) { return with_number("pow", {a, number(b, a)}, a); }
Var pow(double a, const Var& b) { return with_number("pow", {number(a, b), b}, b); }
Var floor_divide(const Var& a, double b) {
  return with_number("floor_divide", {a, number(b, a)}, a);
}
Var remainder(const Var& a, double b) { return with_number("remainder", {a, number(b, a)}, a); }

Var equal(const Var& a, const Var& b) { return apply("equal", {a, b}); }
Var not_equal(const Var& a, const Var& b) { return apply("not_equal", {a, b}); }
Var less(const Var& a, const Var& b) { return apply("less", {a, b}); }
Var less_equal(const Var& a, const Var& b) { return apply("less_equal", {a, b}); }
Var greater(const Var& a, const Var& b) { return apply("greater", {a, b}); }
Var greater_equal(const Var& a, const Var& b) { return apply("greater_equal", {a, b}); }
Var logical_and(const Var& a, const Var& b) { return apply("logical_and", {a, b}); }
Var logical_or(const Var& a, const Var& b) { return apply("logical_or", {a, b}); }
Var logical_xor(const Var& a, const Var& b) { return apply("logical_xor", {a, b}); }
Var logical_not(const Var& x) { return apply("logical_not", {x}); }
Var is_nan(const Var& x) { return apply("is_nan", {x}); }
Var is_inf(const Var& x) { return apply("is_inf", {x}); }
Var where(const Var& condition, const Var& a, const Var& b) {
  return apply("where", {condition, a, b});
}

Var equal(const Var& a, double b) { return compare("equal", a, b); }
Var not_equal(const Var& a, double b) { return compare("not_equal", a, b); }
Var less(const Var& a, double b) { return compare("less", a, b); }
Var less_equal(const Var& a, double b) { return compare("less_equal", a, b); }
Var greater(const Var& a, double b) { return compare("greater", a, b); }
Var greater_equal(const Var& a, double b) { return compare("greater_equal", a, b); }
Var where(const Var& condition, const Var& a, double b) {
  return where(condition, a, number_like(b, a, DType::f32));
}
Var where(const Var& condition, double a, const Var& b) {
  return where(condition, number_like(a, b, DType::f32), b);
}

}  // namespace gradine
