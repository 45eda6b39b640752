// The definition of dropout's random numbers. A change here changes every training run.
//
// Positions are cut into segments of 2³², so that vectors need only 32-bit arithmetic. Each has a
// 64-bit key, and an element's number is the top `kDrawBits` bits of
//
//     mix(mix(position in the segment + low half of the key) ^ high half of the key)
//
// where `mix` is the finaliser of MurmurHash3.
#pragma once

#include "core/random.h"

namespace gradine {

inline constexpr Index kDropoutSegment = Index{1} << 32;

/// As many as a float holds.
inline constexpr int kDrawBits = 24;

inline constexpr std::array<std::uint32_t, 2> kMixFactors{0x85ebca6b, 0xc2b2ae35};

inline constexpr Index kDropoutStreams = Index{1} << 32;

/// The stream and the segment each have half of the 64 bits that are added.
constexpr std::uint64_t dropout_key(std::int64_t seed, std::int64_t counter, std::uint64_t stream,
                                    Index position) {
  return scramble(Random(seed, counter).bits() + (stream << 32) + position / kDropoutSegment);
}

/// An element whose number is below `threshold` is dropped, and the others are scaled.
struct DropRule {
  explicit DropRule(double probability)
      : threshold(static_cast<std::uint32_t>(std::ceil(std::ldexp(probability, kDrawBits)))),
        scale(probability < 1 ? 1 / (1 - probability) : 0) {}

  std::uint32_t threshold;
  double scale;
};

}  // namespace gradine
