// Elementary functions of vectors of float or double. Unless its contract says otherwise, each is
// within a few units in the last place, and treats NaN, infinities, signed zeros and subnormal
// numbers as its namesake in <cmath> does, which those of Highway 1.0.3 do not.
#include <cmath>
#include <limits>
#include <numbers>

#include "cpu/simd/vector-inl.h"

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

/// −1, 0 or 1, and 0 for NaN.
template <class V>
HWY_INLINE V sign_of(V x) {
  return hn::IfThenElse(x < all<V>(0), all<V>(-1), hn::IfThenElseZero(x > all<V>(0), all<V>(1)));
}

/// Applies a function of scalars to each lane, where there is no vector code for it.
template <class Function, class V, class... Others>
HWY_INLINE V by_lanes(const Function& function, V first, Others... others) {
  using Lanes = std::array<LaneOf<V>, kLanes<LaneOf<V>>>;
  const auto lanes_of = [](V vector) GRADINE_INLINE {
    Lanes lanes;
    store(vector, lanes.data());
    return lanes;
  };
  Lanes results = lanes_of(first);
  [&](const auto&... more) {
    for (std::size_t i = 0; i < results.size(); ++i) results[i] = function(results[i], more[i]...);
  }(lanes_of(others)...);
  return load(results.data());
}

/// The coefficients start with the constant term. As template arguments, they are certain to be
/// rounded to the lanes' type at compile time.
template <std::array kCoefficients, std::size_t kPower = 0, class V>
HWY_INLINE V polynomial(V x) {
  constexpr LaneOf<V> kTerm = kCoefficients[kPower];
  if constexpr (kPower + 1 == kCoefficients.size()) {
    return splat(kTerm);
  } else {
    return hn::MulAdd(polynomial<kCoefficients, kPower + 1>(x), x, splat(kTerm));
  }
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
  return {hn::MulAdd(polynomial<kSeries>(r), r * r, r),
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
  return hn::MulAdd(polynomial<kSeries>(square), square * s, s + s);
}

/// (x + 3)·exp(x²)·erfc(x) as a polynomial in (x − 3) / (x + 3). These interpolate it at the
/// Chebyshev nodes from x = 0 to where erfc underflows, 10.1 and 27.3, to within 5e-9 and 9e-17.
inline constexpr std::array kErfcFloat{
    1.07400691,    -0.883394461,   0.590228418,   -0.310466635,    0.119527276,
    -0.0268364424, -0.00121691781, 0.00307756916, -0.000499675943, -0.000334029803};
inline constexpr std::array kErfcDouble{
    1.0740069070883398,      -0.8833944531698824,    0.5902283571040831,
    -0.31046726190069396,    0.1195277612882283,     -0.02682723462066803,
    -0.0012124166452256253,  0.0030340619471894005,  -0.0005483095170666786,
    -0.000276777415115837,   0.00010756052074567876, 3.0396044980787458e-05,
    -1.7467351714932773e-05, -4.742552914508181e-06, 2.758912994833923e-06,
    9.852903308078803e-07,   -4.004763804150826e-07, -2.1593353053488373e-07,
    4.205754747107241e-08,   3.7023863025042324e-08, -1.1861455595689882e-09,
    -2.918153016812884e-09};

/// `factor`·exp(z²)·erfc(z) at z = x / `unit`, for x ≥ 0.
template <class V>
HWY_INLINE V scaled_erfc(V x, double unit = 1, double factor = 1) {
  const V inverse = all<V>(factor * unit) / (x + all<V>(3 * unit));
  const V u = hn::NegMulAdd(all<V>(6 / factor), inverse, all<V>(1));
  return inverse * (Format<V>::kIsDouble ? polynomial<kErfcDouble>(u) : polynomial<kErfcFloat>(u));
}

/// Beyond this, either way, eˣ is 0 or infinite.
template <class V>
inline constexpr double kExpLimit =
    (Format<V>::kBias + Format<V>::kFraction + 2) * std::numbers::ln2;

/// eˣ, for x within `kExpLimit`.
template <class V>
HWY_INLINE V bounded_exp(V x) {
  const auto e = exponential(x);
  return hn::MulAdd(e.excess, e.scale, e.scale) * e.rescale;
}

/// A sum with this rounds to an integer n, and has the exponent field of 2ⁿ⁺⁶⁴ in its low bits.
/// That power is a normal float even where 2ⁿ is not.
inline constexpr double kRaisedOrigin = 0x1p23 + 127 + 64;

/// 2ⁿ times the polynomial at r, for floats, n from −190 to 63 and `rounded` = n + `kRaisedOrigin`.
template <std::array kCoefficients, class V>
HWY_INLINE V scaled_polynomial(V rounded, V r) {
  constexpr auto kLowered = [] {
    auto terms = kCoefficients;
    for (double& term : terms) term *= 0x1p-64;
    return terms;
  }();
  return polynomial<kLowered>(r) * from_bits<V>(hn::ShiftLeft<23>(to_bits(rounded)));
}

/// Minimax polynomials: eʳ for |r| ≤ ln 2 / 2 to within 2e-9, and 2ʳ for |r| ≤ 1/2 to within 1e-7.
inline constexpr std::array kExpFloat{1.0,          1.00000003,    0.499999942,  0.166664303,
                                      0.0416680074, 0.00837423811, 0.00138435684};
inline constexpr std::array kExp2Float{1.0,          0.693146978,   0.24022242,
                                       0.0555073375, 0.00967151668, 0.00132647388};

/// exp(−|x|), or anything where x is NaN. It cannot overflow, which saves float a third of the
/// operations of `exp_of`.
template <class V>
HWY_INLINE V decay(V x) {
  const V negative = hn::Max(hn::Or(x, all<V>(-0.0)), all<V>(-kExpLimit<V>));
  if constexpr (Format<V>::kIsDouble) {
    return bounded_exp(negative);
  } else {
    const V rounded = hn::MulAdd(negative, all<V>(std::numbers::log2e), all<V>(kRaisedOrigin));
    const V n = rounded - all<V>(kRaisedOrigin);
    return scaled_polynomial<kExpFloat>(
        rounded, hn::NegMulAdd(n, all<V>(kLn2Low), hn::NegMulAdd(n, all<V>(kLn2High), negative)));
  }
}

/// `factor` / (1 + e⁻ˣ), or anything where only x is NaN.
template <class V>
HWY_INLINE V times_sigmoid(V factor, V x) {
  const V small = decay(x);
  return hn::IfThenElse(x < all<V>(0), factor * small, factor) / (all<V>(1) + small);
}

/// exp(−x²/2), or anything where x is NaN. The relative error grows with x².
template <class V>
HWY_INLINE V bell(V x) {
  if constexpr (Format<V>::kIsDouble) {
    return decay(all<V>(0.5) * x * x);
  } else {
    constexpr double kLog2e = std::numbers::log2e;
    const V power = hn::Max(all<V>(-0.5 * kLog2e) * x * x, all<V>(-kExpLimit<V> * kLog2e));
    const V rounded = power + all<V>(kRaisedOrigin);
    return scaled_polynomial<kExp2Float>(rounded, power - (rounded - all<V>(kRaisedOrigin)));
  }
}

/// Φ(−x)·exp(x²/2) / t as a minimax polynomial in t = 3.5 / (x + 3.5), from x = 0 to where Φ(−x)
/// underflows. Its relative error is within 3e-8·(1 + x²), as that of `bell` grows so anyway.
inline constexpr std::array kNormalTailFloat{0.113783711,  0.117355467, 0.081017752,  0.176241806,
                                             -0.142430287, 0.301956434, -0.183593062, 0.0356681676};

/// Φ(−x)·exp(x²/2), for x ≥ 0.
template <class V>
HWY_INLINE V scaled_normal_tail(V x) {
  if constexpr (Format<V>::kIsDouble) {
    return scaled_erfc(x, std::numbers::sqrt2, 0.5);
  } else {
    const V t = all<V>(3.5) / (x + all<V>(3.5));
    return t * polynomial<kNormalTailFloat>(t);
  }
}

/// Taylor's series, for |x| ≤ 0.75. The first term left out is 2e-8 of the sum for float and 4e-18
/// for double.
template <class V>
HWY_INLINE V small_erf(V x) {
  constexpr auto kSeries = [] {
    std::array<double, Format<V>::kIsDouble ? 15 : 8> terms{};
    double numerator = 2 * std::numbers::inv_sqrtpi;
    for (std::size_t k = 0; k < terms.size(); numerator /= -1.0 * ++k) {
      terms[k] = numerator / (2 * k + 1);
    }
    return terms;
  }();
  return x * polynomial<kSeries>(x * x);
}

/// π/2 in four parts. The first three have 11 bits for float and 33 for double, so their products
/// with a number of quarter turns are exact for an angle up to `kLargestAngle`.
inline constexpr std::array kHalfPiFloat{0x1.92p0, 0x1.fb4p-12, 0x1.444p-24, 0x1.68c234p-39};
inline constexpr std::array kHalfPiDouble{0x1.921fb544p0, 0x1.0b4611a6p-34, 0x1.3198a2ep-69,
                                          0x1.b839a252049c1p-104};
template <class V>
inline constexpr double kLargestAngle = Format<V>::kIsDouble ? 0x1p20 : 0x1p13;

/// Taylor's series of sin(r) / r (`kPower` 3) or cos(r) (2) after its 1, as a polynomial in r². For
/// |r| ≤ π/4, the first term left out is 3e-8 for float and 2e-18 for double.
template <class V, int kPower>
inline constexpr auto kSineSeries = [] {
  std::array<double, Format<V>::kIsDouble ? 8 : 4> terms{-1.0 / (kPower * (kPower - 1))};
  for (std::size_t k = 1; k < terms.size(); ++k) {
    terms[k] = -terms[k - 1] / ((kPower + 2 * k) * (kPower + 2 * k - 1));
  }
  return terms;
}();

/// sin(x) or cos(x) for x ≥ 0, by Cody and Waite's reduction to x = n·π/2 + r. The rare angles that
/// are too large for that go to the C library.
template <bool kCosine, class V>
HWY_INLINE V sine(V x) {
  constexpr auto kParts = Format<V>::kIsDouble ? kHalfPiDouble : kHalfPiFloat;
  const V integers = all<V>(Format<V>::kIntegers);
  const V rounded = hn::MulAdd(x, all<V>(2 * std::numbers::inv_pi), integers);
  V r = x;
  for (const double part : kParts) r = hn::NegMulAdd(rounded - integers, all<V>(part), r);
  const V square = r * r;
  const V odd = hn::MulAdd(polynomial<kSineSeries<V, 3>>(square), square * r, r);
  const V even = hn::MulAdd(polynomial<kSineSeries<V, 2>>(square), square, all<V>(1));

  // The lowest bit of the quadrant picks the series, and the next one the sign.
  constexpr int kSignBit = 8 * sizeof(LaneOf<V>) - 1;
  const auto quadrant = to_bits(rounded + all<V>(kCosine ? 1 : 0));
  const auto sign_from = [](auto bits)
                             GRADINE_INLINE { return hn::CopySign(all<V>(1), from_bits<V>(bits)); };
  const V near =
      hn::IfThenElse(sign_from(hn::ShiftLeft<kSignBit>(quadrant)) < all<V>(0), even, odd) *
      sign_from(hn::ShiftLeft<kSignBit - 1>(quadrant));

  const auto is_far = x > all<V>(kLargestAngle<V>);
  if (hn::AllFalse(Tag<LaneOf<V>>(), is_far)) return near;
  const auto exactly = [](LaneOf<V> angle) { return kCosine ? std::cos(angle) : std::sin(angle); };
  return hn::IfThenElse(is_far, by_lanes(exactly, x), near);
}

inline constexpr int kSmallPowerBits = 4;

/// xⁿ by squaring, for an integer n with `kSmallPowerBits` bits and a sign.
template <class V>
HWY_INLINE V small_power(V x, V n) {
  V rest = hn::Abs(n);
  V power = all<V>(1);
  unrolled<kSmallPowerBits>([&](int i) GRADINE_INLINE {
    const V bit = all<V>(1 << (kSmallPowerBits - 1 - i));
    const auto is_set = rest >= bit;
    rest = rest - hn::IfThenElseZero(is_set, bit);
    power = power * hn::IfThenElse(is_set, power * x, power);
  });
  return hn::IfThenElse(n < all<V>(0), all<V>(1) / power, power);
}

}  // namespace math

template <class V>
HWY_INLINE V exp_of(V x) {
  constexpr double kLimit = math::kExpLimit<V>;
  return math::nan_where(hn::IsNaN(x),
                         math::bounded_exp(hn::Min(hn::Max(x, all<V>(-kLimit)), all<V>(kLimit))));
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

/// The logarithm of 1 + x as it rounds, plus the first-order term for what the rounding lost.
template <class V>
HWY_INLINE V log1p_of(V x) {
  const V sum = all<V>(1) + x;
  const V lost = (x - (sum - all<V>(1))) / sum;
  return hn::CopySign(log_of(sum) + hn::IfThenZeroElse(hn::IsNaN(lost), lost), x);
}

/// 1 / (1 + e⁻ˣ)
template <class V>
HWY_INLINE V sigmoid_of(V x) {
  return math::nan_where(hn::IsNaN(x), math::times_sigmoid(all<V>(1), x));
}

/// x·sigmoid(x)
template <class V>
HWY_INLINE V silu_of(V x) {
  return math::times_sigmoid(x, x);
}

/// The slope of x·sigmoid(u), given u and x·du/dx, which must be NaN where u is.
template <class V>
HWY_INLINE V gated_slope(V u, V growth) {
  const V gate = math::times_sigmoid(all<V>(1), u);
  return gate * hn::MulAdd(growth, all<V>(1) - gate, all<V>(1));
}

template <class V>
HWY_INLINE V silu_gradient(V x, V dy) {
  return dy * gated_slope(x, x);
}

/// With m = exp(−2|x|) − 1, which is computed without cancellation, tanh |x| = −m / (m + 2).
template <class V>
HWY_INLINE V tanh_of(V x) {
  // From 20 on, tanh rounds to 1.
  const auto e = math::exponential(all<V>(-2) * hn::Min(hn::Abs(x), all<V>(20)));
  const V scale = e.scale * e.rescale;
  const V m = hn::MulAdd(e.excess, scale, scale - all<V>(1));
  return math::nan_where(hn::IsNaN(x), hn::CopySign(m / (m + all<V>(2)), x));
}

template <class V>
HWY_INLINE V erf_of(V x) {
  const V size = hn::Abs(x);
  const V large = hn::NegMulAdd(math::scaled_erfc(size), exp_of(hn::Neg(x * x)), all<V>(1));
  return hn::IfThenElse(size <= all<V>(0.75), math::small_erf(x), hn::CopySign(large, x));
}

template <class V>
HWY_INLINE V sin_of(V x) {
  return math::sine<false>(hn::Abs(x)) * hn::CopySign(all<V>(1), x);
}

template <class V>
HWY_INLINE V cos_of(V x) {
  return math::sine<true>(hn::Abs(x));
}

/// The nearest whole number, or of two the even one. A sum of at least `kIntegers` rounds so.
template <class V>
HWY_INLINE V round_of(V x) {
  const V integers = all<V>(math::Format<V>::kIntegers);
  const V size = hn::Abs(x);
  return hn::IfThenElse(size < integers, hn::CopySign(size + integers - integers, x), x);
}

/// The standard normal distribution at a point.
template <class V>
struct Normal {
  V cumulative;
  V density;
};

/// The relative error grows with x², by the rounding of that square. Only the cumulative is sure
/// to be NaN where x is.
template <class V>
HWY_INLINE Normal<V> normal_at(V x) {
  constexpr double kRootHalf = std::numbers::sqrt2 / 2;
  const V bell = math::bell(x);
  const V tail = math::scaled_normal_tail(hn::Abs(x)) * bell;
  return {hn::IfThenElse(x < all<V>(0), tail, all<V>(1) - tail),
          bell * all<V>(kRootHalf * std::numbers::inv_sqrtpi)};
}

/// Integer exponents from −15 to 15 are multiplied out, so that powers of small integers are exact.
/// With a negative one, a subnormal result may be 0. Other exponents go through exp(y·ln |x|),
/// whose error is about |y·ln |x|| units in the last place.
template <class V>
HWY_INLINE V pow_of(V x, V y) {
  const auto is_integer = hn::Floor(y) == y;
  const auto is_small = hn::And(is_integer, hn::Abs(y) < all<V>(1 << math::kSmallPowerBits));
  const V small = math::small_power(x, y);
  if (hn::AllTrue(Tag<LaneOf<V>>(), is_small)) return small;

  const V size = hn::Abs(x);
  const V half = y * all<V>(0.5);
  const auto is_odd = hn::AndNot(hn::Floor(half) == half, is_integer);
  const auto is_complex =
      hn::AndNot(is_integer, hn::And(x < all<V>(0), size < all<V>(math::kInfinity)));
  V power = hn::IfThenElse(size == all<V>(1), size, exp_of(y * log_of(size)));
  power = hn::IfThenElse(is_odd, hn::CopySign(power, x), power);
  return hn::IfThenElse(is_small, small, math::nan_where(is_complex, power));
}

}  // namespace gradine::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
