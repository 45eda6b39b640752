// Arithmetic for decompositions, which lets them read like their formulas on any device.
#pragma once

#include "runtime/planner.h"

namespace gradine {

/// A buffer in a plan. Each operation broadcasts, and adds the steps that put its result in new
/// scratch of the plan's compute type. So this is for what is not hot.
class Term {
 public:
  Term(Planner& plan, const Buffer& buffer) : plan_(&plan), buffer_(buffer) {}

  const Buffer& buffer() const { return buffer_; }

  Term operator+(const Term& other) const { return with("add", other); }
  Term operator-(const Term& other) const { return with("sub", other); }
  Term operator*(const Term& other) const { return with("mul", other); }
  Term operator/(const Term& other) const { return with("div", other); }
  Term operator+(double other) const { return *this + number(other); }
  Term operator*(double other) const { return *this * number(other); }
  Term pow(double exponent) const { return with("pow", number(exponent)); }

  /// 1 / x where x is positive, and 0 where it is 0 or less.
  Term inverse_or_zero() const { return with("relu_backward", number(1) / *this); }
  /// Over these axes, which keep an extent of 1.
  Term sum(const Dims& axes) const;

 private:
  Term number(double value) const;
  /// Calls an elementwise operator of two inputs.
  Term with(std::string_view op, const Term& other) const;
  Buffer scratch(const Shape& shape, const Layout& layout = {}) const;

  Planner* plan_;
  Buffer buffer_;
};

}  // namespace gradine
