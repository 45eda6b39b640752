// Integer arithmetic that wraps around on overflow, for every back end.
#pragma once

#include <gradine/dtype.h>

#include "core/index.h"

namespace gradine::wrapping {

constexpr std::uint64_t bits(Index value) { return static_cast<std::uint64_t>(value); }

constexpr Index add(Index a, Index b) { return static_cast<Index>(bits(a) + bits(b)); }
constexpr Index sub(Index a, Index b) { return static_cast<Index>(bits(a) - bits(b)); }
constexpr Index mul(Index a, Index b) { return static_cast<Index>(bits(a) * bits(b)); }

/// So that one template can serve floats too.
constexpr double add(double a, double b) { return a + b; }
constexpr double mul(double a, double b) { return a * b; }

/// What a sum or a product of `T` is kept in.
template <class T>
using Accumulator = std::conditional_t<std::is_integral_v<T>, Index, double>;

/// The low bits that a narrower integer type keeps. A copy into it would saturate instead.
constexpr Index narrowed(Index value, DType dtype) {
  if (dtype == DType::i32) return static_cast<std::int32_t>(value);
  return dtype == DType::u8 ? static_cast<std::uint8_t>(value) : value;
}

}  // namespace gradine::wrapping
