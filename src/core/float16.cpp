// Scalar conversions of the 16-bit types. They use integers only, so the floating-point mode has
// no say, and they round once, straight from double.
#include <gradine/dtype.h>

#include <algorithm>
#include <bit>

namespace gradine {
namespace {

template <int kFractionBits>
std::uint16_t narrow(double value) {
  constexpr int kBias = (1 << (14 - kFractionBits)) - 1;
  constexpr std::uint64_t kInfinity = std::uint64_t{2 * kBias + 1} << kFractionBits;
  constexpr std::uint64_t kOne = 1;

  const auto bits = std::bit_cast<std::uint64_t>(value);
  const std::uint64_t sign = (bits >> 48) & 0x8000;
  const std::uint64_t fraction = bits & ((kOne << 52) - 1);
  const int exponent = static_cast<int>((bits >> 52) & 0x7ff) - 1023;
  if (exponent == 1024 && fraction != 0) {
    return static_cast<std::uint16_t>(sign | kInfinity | (kOne << (kFractionBits - 1)));
  }

  // A subnormal result drops more bits. The leading one, and a carry, add to the exponent field.
  const int field = std::max(exponent + kBias, 1);
  const int dropped = std::min(52 - kFractionBits + field - (exponent + kBias), 63);
  const std::uint64_t significand = fraction | (kOne << 52);
  const std::uint64_t odd = (significand >> dropped) & 1;
  const std::uint64_t rounded = (significand + (kOne << (dropped - 1)) - 1 + odd) >> dropped;
  const std::uint64_t magnitude =
      (static_cast<std::uint64_t>(field - 1) << kFractionBits) + rounded;
  return static_cast<std::uint16_t>(sign | std::min(magnitude, kInfinity));
}

}  // namespace

Half::Half(double value) : bits(narrow<10>(value)) {}

Half::operator float() const {
  const std::uint32_t sign = (bits & 0x8000U) << 16;
  const std::uint32_t exponent = (bits >> 10) & 0x1fU;
  const std::uint32_t fraction = bits & 0x3ffU;
  if (exponent == 0) {
    const float subnormal = static_cast<float>(fraction) * 0x1p-24F;
    return sign != 0 ? -subnormal : subnormal;
  }
  const std::uint32_t field = exponent == 31 ? 255 : exponent + 127 - 15;
  return std::bit_cast<float>(sign | (field << 23) | (fraction << 13));
}

BFloat16::BFloat16(double value) : bits(narrow<7>(value)) {}

BFloat16::operator float() const { return std::bit_cast<float>(std::uint32_t{bits} << 16); }

}  // namespace gradine
