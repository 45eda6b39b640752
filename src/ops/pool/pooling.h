// The windows of a pooling operator.
#pragma once

#include <gradine/ops/pool.h>

#include "ops/common/window.h"
#include "ops/pool/axis.h"

namespace gradine::pool {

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
