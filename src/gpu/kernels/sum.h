#pragma once

#include <cmath>

#include "backends/host_device.h"

namespace gradine::gpu {

/// A compensated (Kahan) sum, whose error hardly grows with the number of terms.
template <class T>
class Sum {
 public:
  GRADINE_DEVICE void add(T term) {
    const T next = sum_ + term;
    lost_ += (sum_ - next) + term;
    sum_ = next;
  }

  GRADINE_DEVICE T value() const { return std::isfinite(lost_) ? sum_ + lost_ : sum_; }

 private:
  T sum_ = 0;
  T lost_ = 0;
};

}  // namespace gradine::gpu
