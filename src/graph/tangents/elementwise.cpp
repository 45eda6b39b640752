// The tangent of an elementwise function is its slope times the direction.
#include <gradine/ops/elementwise.h>
#include <gradine/ops/logic.h>

#include <numbers>

#include "graph/tangent.h"

namespace gradine::graph {
namespace {

/// For a function of straight pieces, whose backward operator multiplies by a constant slope.
Var straight_tangent(const Tangent& t) { return t.backward({t.frozen("x"), t.along("x")}, t.dy()); }

/// The same for two inputs. At the shape of the result, the backward operator sums nothing.
Var straight_binary_tangent(const Tangent& t) {
  const auto whole = [&](const Var& var) { return apply("broadcast", {var}, {}, {like(t.dy())}); };
  const Var a = whole(t.frozen("a"));
  const Var b = whole(t.frozen("b"));
  const auto term = [&](const Var& direction, std::size_t output) {
    return direction ? t.backward({a, b, whole(direction)}, t.dy(), output) : Var();
  };
  return plus(term(t.along("a"), 0), term(t.along("b"), 1));
}

/// For a function whose slope is an expression of what its backward operator takes, x or y.
TangentFunction with_slope(std::string_view saved, Var (*slope)(const Var&)) {
  return in_full_precision(
      [=](const Tangent& t) { return t.along("x") * slope(t.operand(saved)); });
}

Var erf_slope(const Var& x) { return 2 * std::numbers::inv_sqrtpi * exp(-(x * x)); }

Var silu_slope(const Var& x) { return sigmoid(x) * (1 + x * sigmoid(-x)); }

Var hard_swish_slope(const Var& x) {
  return hard_sigmoid(x) + apply("hard_sigmoid_backward", {detach(x), x});
}

/// gelu(x) = x·(1 + s(u)) / 2, where s is erf or tanh.
Var gelu_tangent(const Tangent& t) {
  const Var x = t.operand("x");
  if (t.options<GeluOptions>().form == GeluForm::erf) {
    const Var u = x / std::numbers::sqrt2;
    return t.along("x") * (1 + erf(u) + u * erf_slope(u)) / 2;
  }
  constexpr double kLinear = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  constexpr double kCubic = 0.044715 * kLinear;
  const Var s = tanh(x * (kLinear + kCubic * x * x));
  return t.along("x") * (1 + s + (1 - s * s) * x * (kLinear + 3 * kCubic * x * x)) / 2;
}

Var prelu_tangent(const Tangent& t) {
  const Var x = t.operand("x");
  Var by_x = t.along("x");
  if (by_x) by_x = where(greater(x, 0), by_x, by_x * per_channel(t.operand("slope"), x));
  return plus(by_x, times(per_channel(t.along("slope"), x), clip(x, {.max = 0})));
}

Var div_tangent(const Tangent& t) {
  const Var b = t.operand("b");
  return plus(t.along("a"), times(t.along("b"), -(t.operand("a") / b))) / b;
}

/// Where a is 0 and the kernel defines a slope to be 0, a base of 1 keeps 0·∞ out of it.
Var pow_tangent(const Tangent& t) {
  const Var a = t.operand("a");
  const Var b = t.operand("b");
  const auto base_unless = [&](const Var& is_flat) {
    return where(logical_and(equal(a, 0), is_flat), 1, a);
  };
  return plus(times(t.along("a"), b * pow(base_unless(equal(b, 0)), b - 1)),
              times(t.along("b"), pow(a, b) * log(base_unless(greater_equal(b, 0)))));
}

Var where_tangent(const Tangent& t) {
  const Var condition = t.operand("condition");
  const Var a = t.along("a");
  const Var b = t.along("b");
  if (a && b) return where(condition, a, b);
  return a ? where(condition, a, 0) : where(condition, 0, b);
}

}  // namespace

std::vector<TangentRule> elementwise_tangents() {
  return {
      {"abs_backward", straight_tangent},
      {"clip_backward", straight_tangent},
      {"hard_sigmoid_backward", straight_tangent},
      {"leaky_relu_backward", straight_tangent},
      {"relu_backward", straight_tangent},
      {"relu6_backward", straight_tangent},
      {"erf_backward", with_slope("x", erf_slope)},
      {"hard_swish_backward", with_slope("x", hard_swish_slope)},
      {"silu_backward", with_slope("x", silu_slope)},
      {"sigmoid_backward", with_slope("y", [](const Var& y) { return y * (1 - y); })},
      {"sqrt_backward", with_slope("y", [](const Var& y) { return 0.5 / y; })},
      {"tanh_backward", with_slope("y", [](const Var& y) { return 1 - y * y; })},
      {"gelu_backward", in_full_precision(gelu_tangent)},
      {"prelu_backward", prelu_tangent},
      {"fmod_backward", in_full_precision(straight_binary_tangent)},
      {"maximum_backward", in_full_precision(straight_binary_tangent)},
      {"minimum_backward", in_full_precision(straight_binary_tangent)},
      {"remainder_backward", in_full_precision(straight_binary_tangent)},
      {"div_backward", in_full_precision(div_tangent)},
      {"pow_backward", in_full_precision(pow_tangent)},
      {"where_backward", where_tangent},
  };
}

}  // namespace gradine::graph
