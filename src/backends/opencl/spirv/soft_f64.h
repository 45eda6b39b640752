// IEEE f64 arithmetic in integers, for devices that have no f64. Results round to nearest even.
//
// f32 operators use f64 only for a few values a channel, a row or a box, so this need not be quick.
#pragma once

#include <bit>
#include <cstdint>

#include "backends/high_product.h"

namespace gradine::gpu::soft_f64 {

/// An f64's bits.
using Bits = std::uint64_t;

inline constexpr Bits kSign = Bits{1} << 63;
inline constexpr Bits kInfinity = Bits{0x7ff} << 52;
inline constexpr Bits kNan = kInfinity | Bits{1} << 51;
inline constexpr Bits kOne = Bits{0x3ff} << 52;
inline constexpr Bits kHalf = Bits{0x3fe} << 52;

constexpr Bits fabs(Bits a) { return a & ~kSign; }
constexpr Bits negate(Bits a) { return a ^ kSign; }
constexpr Bits copysign(Bits a, Bits b) { return fabs(a) | (b & kSign); }
constexpr bool is_nan(Bits a) { return fabs(a) > kInfinity; }
constexpr bool is_finite(Bits a) { return fabs(a) < kInfinity; }

/// `bits >> by`, whose lowest bit is set if any that was lost is. Rounding needs no more of them.
constexpr std::uint64_t shifted_sticky(std::uint64_t bits, int by) {
  if (by > 63) return bits != 0 ? 1 : 0;
  return bits >> by | ((bits & ((std::uint64_t{1} << by) - 1)) != 0 ? 1 : 0);
}

/// A finite number: `significand` times 2 to the power `exponent`.
struct Number {
  bool negative;
  int exponent;
  std::uint64_t significand;

  /// With the leading one at this bit, which is not below its present place.
  constexpr Number aligned(int bit) const {
    const int shift = significand == 0 ? 0 : std::countl_zero(significand) - (63 - bit);
    return {negative, exponent - shift, significand << shift};
  }
};

template <int kFractionBits, int kExponentBits>
struct Format {
  static constexpr int kAllOnes = (1 << kExponentBits) - 1;
  /// The power of two of a subnormal number's last place.
  static constexpr int kLeast = 1 - kAllOnes / 2 - kFractionBits;
  static constexpr std::uint64_t kHiddenBit = std::uint64_t{1} << kFractionBits;

  static constexpr Number unpack(std::uint64_t bits) {
    const auto field = static_cast<int>(bits >> kFractionBits) & kAllOnes;
    return {bits >> (kFractionBits + kExponentBits) != 0, kLeast + (field > 0 ? field - 1 : 0),
            (bits & (kHiddenBit - 1)) | (field > 0 ? kHiddenBit : 0)};
  }

  static constexpr std::uint64_t pack(Number number) {
    const std::uint64_t sign = std::uint64_t{number.negative} << (kFractionBits + kExponentBits);
    if (number.significand == 0) return sign;
    number = number.aligned(63);
    const int last_place = number.exponent + 63 - kFractionBits;
    const int field = last_place > kLeast ? last_place - kLeast : 0;
    if (field >= kAllOnes - 1) return sign | kAllOnes * kHiddenBit;
    // Two more bits say how to round. The hidden bit, and any carry, add to the exponent.
    const std::uint64_t wide =
        shifted_sticky(number.significand, kLeast + field - number.exponent - 2);
    return sign | (field * kHiddenBit + ((wide + 1 + (wide >> 2 & 1)) >> 2));
  }
};

using F32 = Format<23, 8>;
using F64 = Format<52, 11>;

constexpr Bits add(Bits a, Bits b) {
  const Bits larger = fabs(a) >= fabs(b) ? a : b;
  if (!is_finite(larger)) return a == negate(b) ? kNan : larger;
  if (a == negate(b)) return 0;
  Number sum = F64::unpack(larger);
  const Number term = F64::unpack(a ^ b ^ larger);
  constexpr int kGuardBits = 10;
  const std::uint64_t part =
      shifted_sticky(term.significand << kGuardBits, sum.exponent - term.exponent);
  sum.significand =
      (sum.significand << kGuardBits) + (sum.negative == term.negative ? part : -part);
  sum.exponent -= kGuardBits;
  return F64::pack(sum);
}

constexpr Bits subtract(Bits a, Bits b) { return add(a, negate(b)); }

constexpr Bits multiply(Bits a, Bits b) {
  if (is_nan(a) || is_nan(b)) return kNan;
  if (!is_finite(a) || !is_finite(b)) {
    return fabs(a) == 0 || fabs(b) == 0 ? kNan : copysign(kInfinity, a ^ b);
  }
  const Number x = F64::unpack(a).aligned(63);
  const Number y = F64::unpack(b).aligned(63);
  const std::uint64_t sticky = x.significand * y.significand != 0 ? 1 : 0;
  return F64::pack({x.negative != y.negative, x.exponent + y.exponent + 64,
                    high_product(x.significand, y.significand) | sticky});
}

constexpr Bits divide(Bits a, Bits b) {
  if (is_nan(a) || is_nan(b)) return kNan;
  if (!is_finite(a)) return is_finite(b) ? copysign(kInfinity, a ^ b) : kNan;
  if (!is_finite(b)) return copysign(0, a ^ b);
  if (fabs(b) == 0) return fabs(a) == 0 ? kNan : copysign(kInfinity, a ^ b);
  const Number x = F64::unpack(a).aligned(52);
  const Number y = F64::unpack(b).aligned(52);
  // Long division, with as many bits a digit as fit above the remainder.
  constexpr int kDigitBits = 10;
  constexpr int kDigits = 6;
  std::uint64_t quotient = 0;
  std::uint64_t rest = x.significand;
  for (int i = 0; i < kDigits; ++i) {
    quotient = (quotient << kDigitBits) + (rest << kDigitBits) / y.significand;
    rest = (rest << kDigitBits) % y.significand;
  }
  return F64::pack({x.negative != y.negative, x.exponent - y.exponent - kDigits * kDigitBits,
                    quotient | (rest != 0 ? 1 : 0)});
}

constexpr Bits sqrt(Bits a) {
  if (fabs(a) == 0 || a == kInfinity) return a;
  if (a > kInfinity) return kNan;
  Number x = F64::unpack(a).aligned(62);
  x = x.aligned(62 + (x.exponent & 1));
  // Each two bits of the significand, and then of zeros, give one bit of the root.
  constexpr int kRootBits = 56;
  std::uint64_t root = 0;
  std::uint64_t rest = 0;
  for (int i = 0; i < kRootBits; ++i, x.significand <<= 2) {
    rest = rest << 2 | x.significand >> 62;
    const std::uint64_t trial = root << 2 | 1;
    root = root << 1 | (rest >= trial ? 1 : 0);
    if (rest >= trial) rest -= trial;
  }
  return F64::pack({false, x.exponent / 2 + 32 - kRootBits, root | (rest != 0 ? 1 : 0)});
}

/// The values are LLVM's, whose predicates are sets of them.
enum Order : std::uint8_t { kEqual = 1, kGreater = 2, kLess = 4, kUnordered = 8 };

constexpr Order compare(Bits a, Bits b) {
  if (is_nan(a) || is_nan(b)) return kUnordered;
  if (a == b || fabs(a | b) == 0) return kEqual;
  const auto key = [](Bits bits) { return bits >= kSign ? ~bits : bits | kSign; };
  return key(a) < key(b) ? kLess : kGreater;
}

constexpr Bits trunc(Bits a) {
  const int fraction_bits = -F64::unpack(a).exponent;
  if (fraction_bits <= 0) return a;
  return fraction_bits > 52 ? copysign(0, a) : a >> fraction_bits << fraction_bits;
}

constexpr Bits floor(Bits a) {
  return compare(trunc(a), a) == kGreater ? subtract(trunc(a), kOne) : trunc(a);
}

constexpr Bits ceil(Bits a) { return negate(floor(negate(a))); }

/// Halves go away from zero.
constexpr Bits round(Bits a) {
  const bool goes_up = is_finite(a) && fabs(subtract(a, trunc(a))) >= kHalf;
  return goes_up ? add(trunc(a), copysign(kOne, a)) : trunc(a);
}

constexpr Bits from_unsigned(std::uint64_t value) { return F64::pack({false, 0, value}); }

constexpr Bits from_signed(std::int64_t value) {
  const auto bits = static_cast<std::uint64_t>(value);
  return value < 0 ? negate(from_unsigned(-bits)) : from_unsigned(bits);
}

/// Truncates. As in C++, the result must fit the type that it is meant for.
constexpr std::uint64_t to_integer(Bits a) {
  const Number x = F64::unpack(a);
  if (x.exponent < -52 || x.exponent > 11) return 0;
  const std::uint64_t size =
      x.exponent < 0 ? x.significand >> -x.exponent : x.significand << x.exponent;
  return x.negative ? -size : size;
}

constexpr Bits from_f32(float value) {
  const auto bits = std::bit_cast<std::uint32_t>(value);
  const std::uint32_t size = bits & 0x7fffffff;
  if (size < 0x7f800000) return F64::pack(F32::unpack(bits));
  return size > 0x7f800000 ? kNan : copysign(kInfinity, Bits{bits} << 32);
}

constexpr float to_f32(Bits a) {
  // An infinity unpacks to a number beyond f32's range.
  const std::uint64_t bits = is_nan(a) ? 0x7fc00000 : F32::pack(F64::unpack(a));
  return std::bit_cast<float>(static_cast<std::uint32_t>(bits));
}

}  // namespace gradine::gpu::soft_f64
