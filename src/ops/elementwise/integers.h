// The elementwise functions of integers, for every back end. All compute in 64 bits.
#pragma once

#include "ops/common/wrapping.h"
#include "ops/elementwise/division.h"

namespace gradine::elementwise {

/// By squaring. Only 1 and −1 have a reciprocal that is not truncated to 0.
constexpr Index integer_power(Index base, Index exponent) {
  if (exponent < 0 && base != 1 && base != -1) return 0;
  Index power = 1;
  for (std::uint64_t rest = wrapping::bits(exponent); rest != 0; rest >>= 1) {
    if ((rest & 1) != 0) power = wrapping::mul(power, base);
    base = wrapping::mul(base, base);
  }
  return power;
}

/// C's remainder, but defined for the divisors 0 and −1, on which processors trap.
constexpr Index integer_rest(Index a, Index b) { return b == 0 || b == -1 ? 0 : a % b; }

constexpr Index integer_quotient(Index a, Index b) {
  if (b == 0 || b == -1) return wrapping::mul(a, b);
  return a / b - (rounds_differently(a % b, b) ? 1 : 0);
}

struct IntegerFormula {
  /// Those from `add` on take two inputs, and `where`, the last, takes three.
  // clang-format off
  enum class Function : std::uint8_t {
    identity, clip, neg, abs,
    add, sub, mul, floor_divide, remainder, fmod, maximum, minimum, pow,
    equal, not_equal, less, less_equal, greater, greater_equal, where
  };
  // clang-format on

  /// Inputs that the function lacks are ignored.
  constexpr Index operator()(Index a, Index b, Index c) const {
    return wrapping::narrowed(in_64_bits(a, b, c), result);
  }

  constexpr Index in_64_bits(Index a, Index b, Index c) const {
    switch (function) {
      case Function::identity: break;
      case Function::clip: return std::min(std::max(a, min), max);
      case Function::neg: return wrapping::sub(0, a);
      case Function::abs: return a < 0 ? wrapping::sub(0, a) : a;
      case Function::add: return wrapping::add(a, b);
      case Function::sub: return wrapping::sub(a, b);
      case Function::mul: return wrapping::mul(a, b);
      case Function::floor_divide: return integer_quotient(a, b);
      case Function::remainder: a = integer_rest(a, b); return rounds_differently(a, b) ? a + b : a;
      case Function::fmod: return integer_rest(a, b);
      case Function::maximum: return std::max(a, b);
      case Function::minimum: return std::min(a, b);
      case Function::pow: return integer_power(a, b);
      case Function::equal: return a == b;
      case Function::not_equal: return a != b;
      case Function::less: return a < b;
      case Function::less_equal: return a <= b;
      case Function::greater: return a > b;
      case Function::greater_equal: return a >= b;
      case Function::where: return a != 0 ? b : c;
    }
    return a;
  }

  Function function = Function::identity;
  /// The type of the output, whose range the result wraps into.
  DType result = DType::i64;
  /// The bounds of `clip`.
  Index min = 0;
  Index max = 0;
};

}  // namespace gradine::elementwise
