// Which inputs each output pools, and which outputs pool each input.
#pragma once

#include <gradine/ops/pool.h>

#include "ops/window.h"
#include "simd/strip.h"

namespace gradine::pool {

/// One spatial axis. Of an adaptive one, only `in`, `out` and `kernel`, the longest window, are
/// set.
struct Axis : WindowAxis {
  /// The step is `dilation`.
  Span inputs_of(Index output) const;
  /// The step is `output_step()`.
  Span outputs_of(Index input) const;
  Index output_step() const;
  /// Bounds on the counts of these spans.
  Index most_inputs() const { return std::min(kernel, in); }
  Index most_outputs() const;

  /// The divisor's factor, if it is the same for every output.
  std::optional<double> common_divisor() const;
  bool has_empty_window() const;

  enum class Counts : std::uint8_t { padded, inside, nothing };

  bool adaptive = false;
  Counts counts = Counts::nothing;
};

struct Pooling {
  /// The windows of any pooling operator whose `x` or `dx` has this shape. Checks the options.
  Pooling(const Signature& call, const Shape& x);

  /// The product over the axes of a member, or of a member function's result.
  template <class Member>
  Index product(Member member) const {
    Dims factors;
    for (const Axis& axis : axes) factors.push_back(std::invoke(member, axis));
    return factors.product();
  }

  /// The divisor, if all windows have the same.
  std::optional<double> common_divisor() const;
  /// The divisor, if there is one window and it holds the whole plane.
  std::optional<double> global_divisor() const;

  std::array<Axis, kSpatialAxes> axes{};
  Shape y_shape;
  /// What multiplies the axes' factors of the divisor.
  double divisor = 1;
};

}  // namespace gradine::pool
