#include "check/distance.h"

#include <cmath>
#include <limits>

#include "core/text.h"

namespace gradine::check {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

/// 0 / 0 is no error.
double ratio(double error, double scale) {
  if (error == 0) return 0;
  return scale == 0 ? kInfinity : error / scale;
}

}  // namespace

void Distance::add(double got, double expected, const Shape& shape, Index position,
                   std::optional<double> terms) {
  double error = 0;
  if (std::isfinite(got) && std::isfinite(expected)) {
    error = std::abs(got - expected);
    squared_value_ += expected * expected;
    growth_ += std::abs(got) - std::abs(expected);
    ++count_;
  } else if (got != expected && !(std::isnan(got) && std::isnan(expected))) {
    error = kInfinity;
  }
  squared_error_ += error * error;
  is_local_ = terms.has_value();
  if (terms && std::isfinite(error)) error = ratio(error, *terms);
  if (error <= worst_) return;
  worst_ = error;
  worst_got_ = got;
  worst_expected_ = expected;
  worst_index_ = unravel(position, shape);
}

void Distance::judge(std::string_view name, double bound, Report& report) const {
  const double error = is_local_ ? worst_ : std::sqrt(ratio(squared_error_, squared_value_));
  if (ratio(error, bound) < ratio(report.error, report.bound)) return;
  report.error = error;
  report.bound = bound;
  report.bias = ratio(growth_, std::sqrt(squared_value_ * count_));
  if (error <= bound || !report.failure.empty()) return;
  report.failure = text("{} is off by {:.2e}{}, and the bound is {}; at {} it is {}, expected {}",
                        name, error, is_local_ ? " of an element's own terms" : "", bound,
                        worst_index_, worst_got_, worst_expected_);
}

}  // namespace gradine::check
