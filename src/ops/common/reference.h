// What the references of several families share.
#pragma once

#include <cmath>

#include "runtime/reference.h"

namespace gradine::reference {

/// If the first output is an integer, truncates its values and wraps them into its range. What a
/// division by zero left becomes 0. Like all of the reference, this is exact up to 2⁵³.
inline void wrap_integers(const Arrays& arrays) {
  const DType dtype = arrays.signature.outputs[0].dtype();
  if (!is_integer(dtype)) return;
  const double period = std::ldexp(1, 8 * static_cast<int>(size_of(dtype)));
  const double lowest = dtype == DType::u8 ? 0 : -period / 2;
  for (double& value : arrays.outputs[0].values) {
    value = std::isfinite(value) ? std::trunc(value) : 0;
    value -= period * std::floor((value - lowest) / period);
  }
}

}  // namespace gradine::reference
