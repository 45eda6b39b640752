#include "ops/elementwise/cpu/kernels.h"

#include "ops/elementwise/division.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/elementwise/cpu/kernels.cpp"
#include <hwy/foreach_target.h>

#include "cpu/engines/converting_kernels-inl.h"
#include "cpu/simd/math-inl.h"
#include "cpu/simd/rectifier-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gradine::HWY_NAMESPACE {
namespace {

using hn::IfThenElse;
using hn::IfThenElseZero;
using hn::IfThenZeroElse;

/// The tanh form of GELU is x·sigmoid(x·(kLinear + kCubic·x²)), as 1 + tanh u = 2·sigmoid(2u).
constexpr double kLinear = 2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
constexpr double kCubic = 0.044715 * kLinear;

/// The functions of vectors. `f_dx` is the gradient of the argument `x` of `f`.
template <class T>
struct Functions {
  using V = Vec<T>;

  static HWY_INLINE V c(double value) { return all<V>(value); }
  static HWY_INLINE auto is_within(V x, double low, double high) {
    return hn::And(x > c(low), x < c(high));
  }

  static HWY_INLINE V prelu(V x, V slope) { return IfThenElse(x > c(0), x, x * slope); }
  static HWY_INLINE V prelu_dx(V x, V slope, V dy) { return IfThenElse(x > c(0), dy, dy * slope); }
  static HWY_INLINE V prelu_dslope(V x, V /*slope*/, V dy) {
    return IfThenZeroElse(x > c(0), x * dy);
  }
  static HWY_INLINE V leaky_relu_dx(V x, V dy, V slope) { return prelu_dx(x, slope, dy); }

  static HWY_INLINE V sigmoid_dx(V y, V dy) { return dy * y * (c(1) - y); }
  static HWY_INLINE V tanh_dx(V y, V dy) { return dy * (c(1) - y) * (c(1) + y); }

  static HWY_INLINE V gelu(V x) { return x * normal_at(x).cumulative; }
  static HWY_INLINE V gelu_dx(V x, V dy) {
    const Normal<V> normal = normal_at(x);
    return dy * hn::MulAdd(x, normal.density, normal.cumulative);
  }

  static HWY_INLINE V cubic(V x, double third) {
    return x * hn::MulAdd(x * x, c(third), c(kLinear));
  }
  static HWY_INLINE V tanh_gelu(V x) { return math::times_sigmoid(x, cubic(x, kCubic)); }
  static HWY_INLINE V tanh_gelu_dx(V x, V dy) {
    // The slope is 0 or 1 long before the cube overflows.
    const V near = clip(x, c(-100), c(100));
    return dy * gated_slope(cubic(near, kCubic), cubic(near, 3 * kCubic));
  }

  static HWY_INLINE V hard_sigmoid(V x) { return relu6_of(x + c(3)) * c(1.0 / 6); }
  static HWY_INLINE V hard_sigmoid_dx(V x, V dy) {
    return IfThenElseZero(is_within(x, -3, 3), dy * c(1.0 / 6));
  }

  static HWY_INLINE V hard_swish(V x) { return x * hard_sigmoid(x); }
  static HWY_INLINE V hard_swish_dx(V x, V dy) {
    const V curved = dy * hn::MulAdd(x, c(1.0 / 3), c(0.5));
    return IfThenZeroElse(x <= c(-3), IfThenElse(x >= c(3), dy, curved));
  }

  static HWY_INLINE V clip(V x, V min, V max) {
    const V raised = IfThenElse(x < min, min, x);
    return IfThenElse(raised > max, max, raised);
  }
  static HWY_INLINE V clip_dx(V x, V dy, V min, V max) {
    return IfThenElseZero(hn::And(x >= min, x <= max), dy);
  }

  static HWY_INLINE V neg(V x) { return hn::Neg(x); }

  static HWY_INLINE V abs(V x) { return hn::CopySign(x, c(0)); }
  static HWY_INLINE V abs_dx(V x, V dy) { return dy * sign_of(x); }

  static HWY_INLINE V sqrt(V x) { return hn::Sqrt(x); }
  static HWY_INLINE V sqrt_dx(V y, V dy) { return dy / (y + y); }

  static HWY_INLINE V erf_dx(V x, V dy) {
    return dy * c(2 * std::numbers::inv_sqrtpi) * exp_of(neg(x * x));
  }

  /// The scalar target's `Floor` loses the sign of −0.
  static HWY_INLINE V floor(V x) { return hn::CopySign(hn::Floor(x), x); }
  static HWY_INLINE V ceil(V x) { return neg(floor(neg(x))); }
  static HWY_INLINE V trunc(V x) { return hn::CopySign(floor(abs(x)), x); }

  static HWY_INLINE V add(V a, V b) { return a + b; }
  static HWY_INLINE V sub(V a, V b) { return a - b; }

  static HWY_INLINE V mul(V a, V b) { return a * b; }
  static HWY_INLINE V mul_da(V /*a*/, V b, V dy) { return dy * b; }
  static HWY_INLINE V mul_db(V a, V /*b*/, V dy) { return dy * a; }

  static HWY_INLINE V div(V a, V b) { return a / b; }
  static HWY_INLINE V div_da(V /*a*/, V b, V dy) { return dy / b; }
  static HWY_INLINE V div_db(V a, V b, V dy) { return neg(dy) * (a / b / b); }

  static HWY_INLINE V floor_divide(V a, V b) {
    return by_lanes(elementwise::floored_quotient<T>, a, b);
  }
  static HWY_INLINE V remainder(V a, V b) {
    return by_lanes(elementwise::floored_remainder<T>, a, b);
  }
  static HWY_INLINE V remainder_da(V /*a*/, V /*b*/, V dy) { return dy; }
  static HWY_INLINE V remainder_db(V a, V b, V dy) { return neg(dy) * floor_divide(a, b); }
  static HWY_INLINE V fmod(V a, V b) {
    return by_lanes([](T x, T y) { return std::fmod(x, y); }, a, b);
  }
  static HWY_INLINE V fmod_db(V a, V b, V dy) {
    return neg(dy) * by_lanes(elementwise::truncated_quotient<T>, a, b);
  }

  static HWY_INLINE V unless_less(V a, V b, V dy) {
    return IfThenZeroElse(a < b, IfThenElse(a == b, dy * c(0.5), dy));
  }
  static HWY_INLINE V unless_greater(V a, V b, V dy) { return unless_less(b, a, dy); }

  static HWY_INLINE V pow_da(V a, V b, V dy) {
    return IfThenZeroElse(b == c(0), dy * (b * pow_of(a, b - c(1))));
  }
  static HWY_INLINE V pow_db(V a, V b, V dy) {
    return dy * IfThenZeroElse(hn::And(a == c(0), b >= c(0)), pow_of(a, b) * log_of(a));
  }

  // Booleans are 0 and 1 here. The engine converts them.
  static HWY_INLINE V truth(hn::Mask<Tag<T>> mask) { return IfThenElseZero(mask, c(1)); }
  static HWY_INLINE V equal(V a, V b) { return truth(a == b); }
  static HWY_INLINE V not_equal(V a, V b) { return IfThenZeroElse(a == b, c(1)); }
  static HWY_INLINE V less(V a, V b) { return truth(a < b); }
  static HWY_INLINE V less_equal(V a, V b) { return truth(a <= b); }
  static HWY_INLINE V greater(V a, V b) { return less(b, a); }
  static HWY_INLINE V greater_equal(V a, V b) { return less_equal(b, a); }
  static HWY_INLINE V logical_not(V x) { return equal(x, c(0)); }
  static HWY_INLINE V logical_and(V a, V b) { return where(a, not_equal(b, c(0)), c(0)); }
  static HWY_INLINE V logical_or(V a, V b) { return where(a, c(1), not_equal(b, c(0))); }
  static HWY_INLINE V logical_xor(V a, V b) { return not_equal(logical_not(a), logical_not(b)); }
  static HWY_INLINE V is_nan(V x) { return not_equal(x, x); }
  static HWY_INLINE V is_inf(V x) { return equal(abs(x), c(math::kInfinity)); }
  static HWY_INLINE V where(V condition, V a, V b) { return IfThenElse(condition == c(0), b, a); }
};

template <class T, class F = Functions<T>, class V = Vec<T>>
constexpr auto kEntries = std::to_array<typename ElementwiseKernels<T>::Entry>({
    {"relu", {map_kernel<relu_of<V>>}, converting_kernel<T, relu_of<V>>()},
    {"relu_backward", {map_kernel<relu_gradient<V>>}, converting_kernel<T, relu_gradient<V>>()},
    {"relu6", {map_kernel<relu6_of<V>>}, converting_kernel<T, relu6_of<V>>()},
    {"relu6_backward", {map_kernel<relu6_gradient<V>>}, converting_kernel<T, relu6_gradient<V>>()},
    {"leaky_relu", {map_kernel<F::prelu, 1>}},
    {"leaky_relu_backward", {map_kernel<F::leaky_relu_dx, 1>}},
    {"prelu", {map_kernel<F::prelu>}},
    {"prelu_backward", {map_kernel<F::prelu_dx>, map_kernel<F::prelu_dslope>}},
    {"sigmoid", {map_kernel<sigmoid_of<V>>}},
    {"sigmoid_backward", {map_kernel<F::sigmoid_dx>}},
    {"tanh", {map_kernel<tanh_of<V>>}},
    {"tanh_backward", {map_kernel<F::tanh_dx>}},
    {"silu", {long_map_kernel<silu_of<V>>}, converting_kernel<T, silu_of<V>>()},
    {"silu_backward",
     {long_map_kernel<silu_gradient<V>>},
     converting_kernel<T, silu_gradient<V>>()},
    {"gelu", {long_map_kernel<F::gelu>}, converting_kernel<T, F::gelu>()},
    {"gelu_backward", {long_map_kernel<F::gelu_dx>}, converting_kernel<T, F::gelu_dx>()},
    {"tanh_gelu", {long_map_kernel<F::tanh_gelu>}},
    {"tanh_gelu_backward", {long_map_kernel<F::tanh_gelu_dx>}},
    {"hard_sigmoid", {map_kernel<F::hard_sigmoid>}},
    {"hard_sigmoid_backward", {map_kernel<F::hard_sigmoid_dx>}},
    {"hard_swish", {map_kernel<F::hard_swish>}, converting_kernel<T, F::hard_swish>()},
    {"hard_swish_backward",
     {map_kernel<F::hard_swish_dx>},
     converting_kernel<T, F::hard_swish_dx>()},
    {"clip", {map_kernel<F::clip, 2>}},
    {"clip_backward", {map_kernel<F::clip_dx, 2>}},
    {"neg", {map_kernel<F::neg>}},
    {"abs", {map_kernel<F::abs>}},
    {"abs_backward", {map_kernel<F::abs_dx>}},
    {"exp", {map_kernel<exp_of<V>>}},
    {"log", {map_kernel<log_of<V>>}},
    {"sqrt", {map_kernel<F::sqrt>}},
    {"sqrt_backward", {map_kernel<F::sqrt_dx>}},
    {"erf", {map_kernel<erf_of<V>>}},
    {"erf_backward", {map_kernel<F::erf_dx>}},
    {"sin", {map_kernel<sin_of<V>>}},
    {"cos", {map_kernel<cos_of<V>>}},
    {"floor", {map_kernel<F::floor>}},
    {"ceil", {map_kernel<F::ceil>}},
    {"round", {map_kernel<round_of<V>>}},
    {"trunc", {map_kernel<F::trunc>}},
    {"add", {map_kernel<F::add>}, converting_kernel<T, F::add>()},
    {"sub", {map_kernel<F::sub>}},
    {"mul", {map_kernel<F::mul>}, converting_kernel<T, F::mul>()},
    {"mul_backward", {map_kernel<F::mul_da>, map_kernel<F::mul_db>}},
    {"div", {map_kernel<F::div>}},
    {"div_backward", {map_kernel<F::div_da>, map_kernel<F::div_db>}},
    {"floor_divide", {map_kernel<F::floor_divide>}},
    {"remainder", {map_kernel<F::remainder>}},
    {"remainder_backward", {map_kernel<F::remainder_da>, map_kernel<F::remainder_db>}},
    {"fmod", {map_kernel<F::fmod>}},
    {"fmod_backward", {map_kernel<F::remainder_da>, map_kernel<F::fmod_db>}},
    {"maximum", {map_kernel<max_or_nan<V>>}},
    {"maximum_backward", {map_kernel<F::unless_less>, map_kernel<F::unless_greater>}},
    {"minimum", {map_kernel<min_or_nan<V>>}},
    {"minimum_backward", {map_kernel<F::unless_greater>, map_kernel<F::unless_less>}},
    {"pow", {map_kernel<pow_of<V>>}},
    {"pow_backward", {map_kernel<F::pow_da>, map_kernel<F::pow_db>}},
    {"equal", {map_kernel<F::equal>}},
    {"not_equal", {map_kernel<F::not_equal>}},
    {"less", {map_kernel<F::less>}},
    {"less_equal", {map_kernel<F::less_equal>}},
    {"greater", {map_kernel<F::greater>}},
    {"greater_equal", {map_kernel<F::greater_equal>}},
    {"logical_and", {map_kernel<F::logical_and>}},
    {"logical_or", {map_kernel<F::logical_or>}},
    {"logical_xor", {map_kernel<F::logical_xor>}},
    {"logical_not", {map_kernel<F::logical_not>}},
    {"is_nan", {map_kernel<F::is_nan>}},
    {"is_inf", {map_kernel<F::is_inf>}},
    {"where", {map_kernel<F::where>}},
});

template <class T>
constexpr ElementwiseKernels<T> kElementwiseKernels{kEntries<T>};

}  // namespace
}  // namespace gradine::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace gradine {
GRADINE_EXPORT_KERNELS(ElementwiseKernels, kElementwiseKernels);
}  // namespace gradine
#endif
