// The elementwise functions of one and of two arguments. Only .cu files include this.
#pragma once

#include <limits>
#include <numbers>

#include "gpu/kernels/kernel-inl.h"
#include "ops/elementwise/gpu/kernels.h"

namespace gradine::gpu::formulas {

using std::numbers::inv_sqrtpi;
using std::numbers::sqrt2;

/// GELU's tanh form is x·sigmoid(kLinear·x + kCubic·x³).
inline constexpr double kLinear = 2 * sqrt2 * inv_sqrtpi;
inline constexpr double kCubic = 0.044715 * kLinear;

/// The result of a formula that is missing here. No test of its operator passes with that.
template <class T>
inline constexpr T kNoFormula = std::numeric_limits<T>::quiet_NaN();

/// The exponential never overflows, so results far out in the negative tail are still right.
template <class T>
GRADINE_DEVICE T logistic(T x) {
  const T tail = std::exp(-std::fabs(x));
  return (x < 0 ? tail : 1) / (1 + tail);
}

/// The slope of x·sigmoid(u), given u and x·du/dx.
template <class T>
GRADINE_DEVICE T gated_slope(T u, T growth) {
  const T share = logistic(u);
  return share * std::fma(growth, 1 - share, T{1});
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

/// The functions that a norm can apply. Kernels that need no others are smaller without them.
template <class T>
GRADINE_DEVICE T activation(FormulaKey formula, T x, T first, T second) {
  switch (formula) {
    case key_of("relu"): return x < 0 ? 0 : x;
    case key_of("relu6"): return clipped<T>(x, 0, 6);
    case key_of("leaky_relu"): return x > 0 ? x : x * first;
    case key_of("silu"): return x * logistic(x);
    case key_of("gelu"): return x * normal_cdf(x);
    case key_of("tanh_gelu"): return x * logistic(cubic(x, kCubic));
    case key_of("hard_sigmoid"): return hard_gate(x);
    case key_of("hard_swish"): return x * hard_gate(x);
    case key_of("clip"): return clipped(x, first, second);
    default: return kNoFormula<T>;
  }
}

/// Their gradients, where `a` is the saved x and `b` is dy.
template <class T>
GRADINE_DEVICE T gate(FormulaKey formula, T a, T b, T first, T second) {
  switch (formula) {
    case key_of("relu_backward"): return a <= 0 ? 0 : b;
    case key_of("relu6_backward"): return a > 0 && a < 6 ? b : 0;
    case key_of("leaky_relu_backward"): return a > 0 ? b : b * first;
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
    default: return kNoFormula<T>;
  }
}

/// `otherwise()` if the formula is none of these.
template <class T, class Otherwise>
GRADINE_DEVICE T predicate(FormulaKey formula, T x, const Otherwise& otherwise) {
  switch (formula) {
    case key_of("logical_not"): return x == 0;
    case key_of("is_nan"): return std::isnan(x);
    case key_of("is_inf"): return std::isinf(x);
    default: return otherwise();
  }
}

template <class T>
GRADINE_DEVICE T unary(FormulaKey formula, T x, T first, T second) {
  switch (formula) {
    case key_of("sigmoid"): return logistic(x);
    case key_of("tanh"): return std::tanh(x);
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
    default: return predicate(formula, x, [&] { return activation(formula, x, first, second); });
  }
}

template <class T, class Otherwise>
GRADINE_DEVICE T predicate(FormulaKey formula, T a, T b, const Otherwise& otherwise) {
  switch (formula) {
    case key_of("equal"): return a == b;
    case key_of("not_equal"): return a != b;
    case key_of("less"): return a < b;
    case key_of("less_equal"): return a <= b;
    case key_of("greater"): return a > b;
    case key_of("greater_equal"): return a >= b;
    case key_of("logical_and"): return a != 0 && b != 0;
    case key_of("logical_or"): return a != 0 || b != 0;
    case key_of("logical_xor"): return (a != 0) != (b != 0);
    default: return otherwise();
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
    case key_of("maximum"): return Greatest()(a, b);
    case key_of("minimum"): return -Greatest()(-a, -b);
    case key_of("pow"): return std::pow(a, b);
    case key_of("prelu"): return a > 0 ? a : a * b;
    case key_of("sigmoid_backward"): return b * a * (1 - a);
    case key_of("tanh_backward"): return b * (1 - a) * (1 + a);
    case key_of("abs_backward"): return b * static_cast<T>((a > 0) - (a < 0));
    case key_of("sqrt_backward"): return b / (a + a);
    case key_of("erf_backward"): return b * T(2 * inv_sqrtpi) * std::exp(-a * a);
    default: return predicate(formula, a, b, [&] { return gate(formula, a, b, first, second); });
  }
}

/// The float4 of `element(formula, c)`. The formulas that are listed do less work than it takes
/// to find them, so they are found once and not for each element.
template <FormulaKey kCommon, FormulaKey... kOthers, class Element>
GRADINE_DEVICE auto float4_by(FormulaKey formula, const Element& element) {
  if (formula == kCommon) return float4_of([&](int c) { return element(kCommon, c); });
  if constexpr (sizeof...(kOthers) > 0) {
    return float4_by<kOthers...>(formula, element);
  } else {
    return float4_of([&](int c) { return element(formula, c); });
  }
}

inline constexpr FormulaKey kRelu = key_of("relu");
inline constexpr FormulaKey kReluBackward = key_of("relu_backward");
inline constexpr FormulaKey kAdd = key_of("add");
inline constexpr FormulaKey kMul = key_of("mul");

template <class T>
GRADINE_DEVICE Float4<T> applied(const KeyedFormula<T>& formula, const Float4<T>& x) {
  return float4_by<kRelu>(formula.key, [&](FormulaKey key, int c) {
    return unary(key, x[c], formula.first, formula.second);
  });
}

template <class T>
GRADINE_DEVICE Float4<T> applied(const KeyedFormula<T>& formula, const Float4<T>& a,
                                 const Float4<T>& b) {
  return float4_by<kAdd, kReluBackward, kMul>(formula.key, [&](FormulaKey key, int c) {
    return binary(key, a[c], b[c], formula.first, formula.second);
  });
}

}  // namespace gradine::gpu::formulas
