#include "ops/elementwise/gpu/kernels.h"

#include <limits>
#include <numbers>

#include "gpu/kernels/map-inl.h"

namespace gradine::gpu {
namespace {

using std::numbers::inv_sqrtpi;
using std::numbers::sqrt2;

/// GELU's tanh form is x·sigmoid(kLinear·x + kCubic·x³).
constexpr double kLinear = 2 * sqrt2 * inv_sqrtpi;
constexpr double kCubic = 0.044715 * kLinear;

/// The result of a formula that is missing here. No test of its operator passes with that.
template <class T>
constexpr T kNoFormula = std::numeric_limits<T>::quiet_NaN();

constexpr FormulaKey kWhere = key_of("where");

/// The exponential never overflows, so results far out in the negative tail are still right.
template <class T>
GRADINE_DEVICE T logistic(T x) {
  const T tail = std::exp(-std::fabs(x));
  return (x < 0 ? tail : 1) / (1 + tail);
}

/// The slope of x·sigmoid(u), given u and x·du/dx.
template <class T>
GRADINE_DEVICE T gated_slope(T u, T growth) {
  const T gate = logistic(u);
  return gate * std::fma(growth, 1 - gate, T{1});
}

template <class T>
GRADINE_DEVICE T cubic(T x, double third) {
  return x * std::fma(x * x, static_cast<T>(third), T(kLinear));
}

template <class T>
GRADINE_DEVICE T normal_cdf(T x) {
  return std::erfc(x * T(-1 / sqrt2)) / 2;
}

/// NaN passes through.
template <class T>
constexpr T clipped(T x, T min, T max) {
  const T raised = x < min ? min : x;
  return raised > max ? max : raised;
}

template <class T>
constexpr T hard_gate(T x) {
  return clipped<T>(x + 3, 0, 6) * T(1.0 / 6);
}

/// What `a` gets of `dy` if the greater of the two takes it.
template <class T>
constexpr T unless_less(T a, T b, T dy) {
  return a < b ? 0 : a == b ? dy / 2 : dy;
}

template <class T>
GRADINE_DEVICE T unary(FormulaKey formula, T x, T first, T second) {
  switch (formula) {
    case key_of("relu"): return x < 0 ? 0 : x;
    case key_of("relu6"): return clipped<T>(x, 0, 6);
    case key_of("leaky_relu"): return x > 0 ? x : x * first;
    case key_of("sigmoid"): return logistic(x);
    case key_of("tanh"): return std::tanh(x);
    case key_of("silu"): return x * logistic(x);
    case key_of("gelu"): return x * normal_cdf(x);
    case key_of("tanh_gelu"): return x * logistic(cubic(x, kCubic));
    case key_of("hard_sigmoid"): return hard_gate(x);
    case key_of("hard_swish"): return x * hard_gate(x);
    case key_of("clip"): return clipped(x, first, second);
    case key_of("neg"): return -x;
    case key_of("abs"): return std::fabs(x);
    case key_of("exp"): return std::exp(x);
    case key_of("log"): return std::log(x);
    case key_of("sqrt"): return std::sqrt(x);
    case key_of("erf"): return std::erf(x);
    case key_of("sin"): return std::sin(x);
    case key_of("cos"): return std::cos(x);
    case key_of("floor"): return std::floor(x);
    case key_of("ceil"): return std::ceil(x);
    case key_of("trunc"): return std::trunc(x);
    case key_of("round"): return std::rint(x);
    case key_of("logical_not"): return x == 0;
    case key_of("is_nan"): return std::isnan(x);
    case key_of("is_inf"): return std::isinf(x);
    default: return kNoFormula<T>;
  }
}

/// Going backward, `a` is the saved x or y, and `b` is dy.
template <class T>
GRADINE_DEVICE T binary(FormulaKey formula, T a, T b, T first, T second) {
  switch (formula) {
    case key_of("add"): return a + b;
    case key_of("sub"): return a - b;
    case key_of("mul"): return a * b;
    case key_of("div"): return a / b;
    case key_of("floor_divide"): return elementwise::floored_quotient(a, b);
    case key_of("remainder"): return elementwise::floored_remainder(a, b);
    case key_of("fmod"): return std::fmod(a, b);
    case key_of("equal"): return a == b;
    case key_of("not_equal"): return a != b;
    case key_of("less"): return a < b;
    case key_of("less_equal"): return a <= b;
    case key_of("greater"): return a > b;
    case key_of("greater_equal"): return a >= b;
    case key_of("logical_and"): return a != 0 && b != 0;
    case key_of("logical_or"): return a != 0 || b != 0;
    case key_of("logical_xor"): return (a != 0) != (b != 0);
    case key_of("maximum"): return Greatest()(a, b);
    case key_of("minimum"): return -Greatest()(-a, -b);
    case key_of("pow"): return std::pow(a, b);
    case key_of("prelu"): return a > 0 ? a : a * b;
    case key_of("relu_backward"): return a <= 0 ? 0 : b;
    case key_of("relu6_backward"): return a > 0 && a < 6 ? b : 0;
    case key_of("leaky_relu_backward"): return a > 0 ? b : b * first;
    case key_of("sigmoid_backward"): return b * a * (1 - a);
    case key_of("tanh_backward"): return b * (1 - a) * (1 + a);
    case key_of("silu_backward"): return b * gated_slope(a, a);
    case key_of("gelu_backward"):
      return b * std::fma(a, std::exp(-a * a / 2) * T(inv_sqrtpi / sqrt2), normal_cdf(a));
    case key_of("tanh_gelu_backward"):
      // The slope is 0 or 1 long before the cube overflows.
      a = clipped<T>(a, -100, 100);
      return b * gated_slope(cubic(a, kCubic), cubic(a, 3 * kCubic));
    case key_of("hard_sigmoid_backward"): return std::fabs(a) < 3 ? b * T(1.0 / 6) : 0;
    case key_of("hard_swish_backward"):
      return a <= -3 ? 0 : a >= 3 ? b : b * std::fma(a, T(1.0 / 3), T{0.5});
    case key_of("clip_backward"): return a >= first && a <= second ? b : 0;
    case key_of("abs_backward"): return b * static_cast<T>((a > 0) - (a < 0));
    case key_of("sqrt_backward"): return b / (a + a);
    case key_of("erf_backward"): return b * T(2 * inv_sqrtpi) * std::exp(-a * a);
    default: return kNoFormula<T>;
  }
}

template <class T>
GRADINE_DEVICE T ternary(FormulaKey formula, bool of_second, T a, T b, T dy) {
  switch (formula) {
    case key_of("prelu_backward"): return of_second ? (a > 0 ? 0 : a * dy) : (a > 0 ? dy : dy * b);
    case key_of("mul_backward"): return dy * (of_second ? a : b);
    case key_of("div_backward"): return of_second ? -dy * (a / b / b) : dy / b;
    case key_of("remainder_backward"):
      return of_second ? -dy * elementwise::floored_quotient(a, b) : dy;
    case key_of("fmod_backward"):
      return of_second ? -dy * elementwise::truncated_quotient(a, b) : dy;
    case key_of("maximum_backward"):
      return of_second ? unless_less(b, a, dy) : unless_less(a, b, dy);
    case key_of("minimum_backward"):
      return of_second ? unless_less(a, b, dy) : unless_less(b, a, dy);
    case key_of("pow_backward"): break;
    default: return kNoFormula<T>;
  }
  const T power = std::pow(a, of_second ? b : b - 1);
  if (of_second) return dy * (a == 0 && b >= 0 ? 0 : power * std::log(a));
  return b == 0 ? 0 : dy * (b * power);
}

}  // namespace

template <class T>
GRADINE_DEVICE std::array<T, 1> UnaryFormula<T>::operator()(const std::array<T, 1>& inputs) const {
  return {unary(formula, inputs[0], constants[0], constants[1])};
}

template <class T>
GRADINE_DEVICE std::array<T, 1> BinaryFormula<T>::operator()(const std::array<T, 2>& inputs) const {
  return {binary(formula, inputs[0], inputs[1], constants[0], constants[1])};
}

template <class T>
GRADINE_DEVICE std::array<T, 1> TernaryFormula<T>::operator()(
    const std::array<T, 3>& inputs) const {
  if (formula == kWhere) return {inputs[0] != 0 ? inputs[1] : inputs[2]};
  return {ternary(formula, of_second, inputs[0], inputs[1], inputs[2])};
}

KernelTable elementwise_kernels() {
  return map_kernels<UnaryFormula, BinaryFormula, TernaryFormula>() + kernels<Map<IntegerMap>>();
}

}  // namespace gradine::gpu
