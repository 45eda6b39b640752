#pragma once

#include <cmath>
#include <cstdint>
#include <numbers>

#include "core/index.h"

namespace gradine {

/// SplitMix64's finaliser: a bijection whose output bits all depend on all input bits.
constexpr std::uint64_t scramble(std::uint64_t bits) {
  bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
  return bits ^ (bits >> 31);
}

/// Random numbers from a seed and a stream number. The standard library's distributions differ
/// between vendors, which would tie a training run, or a failing check, to one of them.
class Random {
 public:
  constexpr explicit Random(std::uint64_t seed, std::uint64_t stream = 0)
      : counter_(scramble(scramble(seed + kStep) + stream)) {}

  constexpr std::uint64_t bits() { return scramble(counter_ += kStep); }
  /// In [0, 1).
  double uniform() { return static_cast<double>(bits() >> 11) * 0x1p-53; }
  double uniform(double low, double high) { return low + (high - low) * uniform(); }
  /// In [0, bound).
  Index below(Index bound) { return static_cast<Index>(bits() % bound); }
  double normal() {
    const double radius = std::sqrt(-2 * std::log(1 - uniform()));
    return radius * std::cos(2 * std::numbers::pi * uniform());
  }

 private:
  static constexpr std::uint64_t kStep = 0x9e3779b97f4a7c15;
  std::uint64_t counter_;
};

}  // namespace gradine
