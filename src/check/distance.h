#pragma once

#include <gradine/check.h>

#include <optional>

#include "core/index.h"

namespace gradine::check {

/// How far results lie from what was expected, over one draw or several.
class Distance {
 public:
  /// A value that is not finite must be met by the same. Given `terms`, the sum of the magnitudes
  /// of each element's terms, the distance is the largest error over that, and otherwise relative
  /// L2.
  void add(double got, double expected, const Shape& shape, Index position,
           std::optional<double> terms = {});

  /// Enters the result in the report, if it is worse than what is there.
  void judge(std::string_view name, double bound, Report& report) const;

 private:
  double squared_error_ = 0;
  double squared_value_ = 0;
  double growth_ = 0;
  double count_ = 0;

  bool is_local_ = false;
  double worst_ = 0;
  double worst_got_ = 0;
  double worst_expected_ = 0;
  Dims worst_index_;
};

}  // namespace gradine::check
