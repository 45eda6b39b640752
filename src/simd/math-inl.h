// Elementary functions of vectors of float or double. Unless its contract says otherwise, each is
// within a few units in the last place, and treats NaN, infinities, signed zeros and subnormal
// numbers as its namesake in <cmath> does, which those of Highway 1.0.3 do not.
#include <limits>
#include <numbers>

#include "simd/vector-inl.h"

#if defined(GRADINE_SIMD_MATH_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef GRADINE_SIMD_MATH_INL_H
#undef GRADINE_SIMD_MATH_INL_H
#else
#define GRADINE_SIMD_MATH_INL_H
#endif

HWY_BEFORE_NAMESPACE();
namespace gradine::HWY_NAMESPACE {

template <class V>
using LaneOf = hn::TFromV<V>;

/// `value` in every lane of a `V`.
template <class V>
HWY_INLINE V all(double value) {
  return splat(static_cast<LaneOf<V>>(value));
}

/// The coefficients start with the constant term.
template <class V, std::size_t kTerms>
HWY_INLINE V polynomial(V x, const std::array<double, kTerms>& coefficients) {
  V sum = all<V>(coefficients.back());
  unrolled<kTerms - 1>([&](int i) GRADINE_INLINE {
    sum = hn::MulAdd(sum, x, all<V>(coefficients[kTerms - 2 - i]));
  });
  return sum;
}

namespace math {

inline constexpr double kInfinity = std::numeric_limits<double>::infinity();

/// ln 2 in two parts. The first has 15 bits, so its product with any exponent is exact.
inline constexpr double kLn2High = 0x1.62e4p-1;
inline constexpr double kLn2Low = 1.42860682030941723212e-6;

/// The format of the lanes of `V`.
template <class V>
struct Format {
  using Limits = std::numeric_limits<LaneOf<V>>;
  static constexpr bool kIsDouble = sizeof(LaneOf<V>) == sizeof(double);
  static constexpr int kFraction = Limits::digits - 1;
  static constexpr int kBias = Limits::max_exponent - 1;
  /// From here to twice this, numbers are integers, and their low bits count from here.
  static constexpr double kIntegers = std::uint64_t{1} << kFraction;
};

template <class V>
HWY_INLINE auto to_bits(V value) {
  return hn::BitCast(hn::RebindToUnsigned<Tag<LaneOf<V>>>(), value);
}

template <class V, class Bits>
HWY_INLINE V from_bits(Bits bits) {
  return hn::BitCast(Tag<LaneOf<V>>(), bits);
}

/// A value with every bit set is a NaN.
template <class V, class Mask>
HWY_INLINE V nan_where(Mask mask, V value) {
  return hn::Or(value, hn::VecFromMask(Tag<LaneOf<V>>(), mask));
}

/// eˣ = (1 + excess)·scale·rescale. Both scales are normal powers of 2, even if eˣ is not normal.
template <class V>
struct Exponential {
  V excess;
  V scale;
  V rescale;
};

/// With x = n·ln 2 + r and |r| ≤ ln 2 / 2, the excess is Taylor's series for eʳ − 1. The first
/// term left out is 5e-9 for float and 4e-18 for double. 2ⁿ must be within the square of the range.
template <class V>
HWY_INLINE Exponential<V> exponential(V x) {
  using F = Format<V>;
  constexpr auto kSeries = [] {
    std::array<double, F::kIsDouble ? 12 : 6> terms{0.5};
    for (std::size_t k = 1; k < terms.size(); ++k) terms[k] = terms[k - 1] / (k + 2);
    return terms;
  }();
  const V origin = all<V>(F::kIntegers + 2 * F::kBias);
  const V rounded = hn::MulAdd(x, all<V>(std::numbers::log2e), origin);
  const V n = rounded - origin;
  const V r = hn::NegMulAdd(n, all<V>(kLn2Low), hn::NegMulAdd(n, all<V>(kLn2High), x));

  const auto exponents = to_bits(rounded);
  const auto half = hn::ShiftRight<1>(exponents);
  return {hn::MulAdd(polynomial(r, kSeries), r * r, r),
          from_bits<V>(hn::ShiftLeft<F::kFraction>(half)),
          from_bits<V>(hn::ShiftLeft<F::kFraction>(exponents - half))};
}

/// ln((1 + s) / (1 − s)) = 2·(s + s³/3 + s⁵/5...), for |s| ≤ 0.172. The first term left out is
/// 2e-9 of the sum for float and 2e-17 for double.
template <class V>
HWY_INLINE V twice_atanh(V s) {
  constexpr auto kSeries = [] {
    std::array<double, Format<V>::kIsDouble ? 9 : 4> terms{};
    for (std::size_t k = 0; k < terms.size(); ++k) terms[k] = 2.0 / (2 * k + 3);
    return terms;
  }();
  const V square = s * s;
  return hn::MulAdd(polynomial(square, kSeries), square * s, s + s);
}

}  // namespace math

template <class V>
HWY_INLINE V exp_of(V x) {
  using F = math::Format<V>;
  // Beyond this, either way, the result is 0 or infinite.
  constexpr double kLimit = (F::kBias + F::kFraction + 2) * std::numbers::ln2;
  const auto e = math::exponential(hn::Min(hn::Max(x, all<V>(-kLimit)), all<V>(kLimit)));
  return math::nan_where(hn::IsNaN(x), hn::MulAdd(e.excess, e.scale, e.scale) * e.rescale);
}

/// With x = m·2ⁿ and √½ ≤ m < √2, this is n·ln 2 + 2·atanh((m − 1) / (m + 1)).
template <class V>
HWY_INLINE V log_of(V x) {
  using F = math::Format<V>;
  using math::from_bits;
  using math::to_bits;
  const V one = all<V>(1);
  const V integers = all<V>(F::kIntegers);
  const auto is_tiny = x < all<V>(F::Limits::min());
  const auto bits = to_bits(hn::IfThenElse(is_tiny, x * integers, x));

  const auto biased = hn::ShiftRight<F::kFraction>(
      bits + (to_bits(one) - to_bits(all<V>(std::numbers::sqrt2 / 2))));
  const V m = from_bits<V>(bits + to_bits(one) - hn::ShiftLeft<F::kFraction>(biased));
  const V n = from_bits<V>(biased + to_bits(integers)) - all<V>(F::kIntegers + F::kBias) -
              hn::IfThenElseZero(is_tiny, all<V>(F::kFraction));
  const V low = hn::MulAdd(n, all<V>(math::kLn2Low), math::twice_atanh((m - one) / (m + one)));

  V result = hn::MulAdd(n, all<V>(math::kLn2High), low);
  result = hn::IfThenElse(x < all<V>(math::kInfinity), result, x);
  result = hn::IfThenElse(x == all<V>(0), all<V>(-math::kInfinity), result);
  return math::nan_where(x < all<V>(0), result);
}

}  // namespace gradine::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
