// Seeded property tests. GRADINE_TRIALS multiplies the number of trials, and GRADINE_SEED picks
// other ones. A failing kernel prints the problem string that replays it.
#pragma once

#include <random>

#include "support/testing.h"

namespace test {

/// The random choices of one trial.
class Draw {
 public:
  explicit Draw(std::uint64_t seed) : engine_(seed) {}

  /// Both ends are included.
  std::int64_t between(std::int64_t low, std::int64_t high);
  bool one_in(std::int64_t count) { return between(1, count) == 1; }
  template <class T>
  T one_of(std::initializer_list<T> choices) {
    return std::data(choices)[between(0, std::ssize(choices) - 1)];
  }

  gr::Dims dims(int count, std::int64_t low, std::int64_t high);
  gr::Dims permutation(int rank);
  /// Mostly few, and sometimes more than a vector or a panel holds.
  std::int64_t channels();
  /// One of the four floating types.
  gr::DType dtype();

  /// Row-major, channels-last, any order, blocked, or strided with gaps and negative strides.
  gr::Spec spec(const gr::Shape& shape, gr::DType dtype);
  /// The same, sometimes accumulated.
  gr::Output output(const gr::Shape& shape, gr::DType dtype);

  /// Gives the problem's outputs (those that are required or asked for, or else the first) drawn
  /// layouts and a drawn seed. The floating ones take `dtype`.
  gr::check::Case with_outputs(gr::Problem problem, gr::DType dtype);

 private:
  std::mt19937_64 engine_;
};

/// Calls `property` with `trials` different draws, and stops at the first that fails.
void for_all(int trials, const std::function<void(Draw&)>& property);

}  // namespace test
