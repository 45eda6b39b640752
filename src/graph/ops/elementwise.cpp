#include <gradine/ops/elementwise.h>

#include "graph/apply.h"

namespace gradine {

using graph::apply;

namespace {

Var number(double value) { return constant(value, DType::f64); }

/// A number yields to the type of an `other` that has axes. Without them, it has to be told to.
Var with_number(std::string_view op, std::vector<Var> operands, const Var& other) {
  return apply(op, std::move(operands), {}, {graph::like(other.shape().empty() ? other : Var())});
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

Var operator-(const Var& x) { return apply("neg", {x}); }
Var operator+(const Var& a, const Var& b) { return apply("add", {a, b}); }
Var operator-(const Var& a, const Var& b) { return apply("sub", {a, b}); }
Var operator*(const Var& a, const Var& b) { return apply("mul", {a, b}); }
Var operator/(const Var& a, const Var& b) { return apply("div", {a, b}); }
Var pow(const Var& a, const Var& b) { return apply("pow", {a, b}); }
Var maximum(const Var& a, const Var& b) { return apply("maximum", {a, b}); }
Var minimum(const Var& a, const Var& b) { return apply("minimum", {a, b}); }

Var operator+(const Var& a, double b) { return with_number("add", {a, number(b)}, a); }
Var operator+(double a, const Var& b) { return with_number("add", {number(a), b}, b); }
Var operator-(const Var& a, double b) { return with_number("sub", {a, number(b)}, a); }
Var operator-(double a, const Var& b) { return with_number("sub", {number(a), b}, b); }
Var operator*(const Var& a, double b) { return with_number("mul", {a, number(b)}, a); }
Var operator*(double a, const Var& b) { return with_number("mul", {number(a), b}, b); }
Var operator/(const Var& a, double b) { return with_number("div", {a, number(b)}, a); }
Var operator/(double a, const Var& b) { return with_number("div", {number(a), b}, b); }
Var pow(const Var& a, double b) { return with_number("pow", {a, number(b)}, a); }
Var pow(double a, const Var& b) { return with_number("pow", {number(a), b}, b); }

}  // namespace gradine
