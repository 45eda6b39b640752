// Elements of any type as unsigned keys, which ascend in the order wanted, for every back end.
#pragma once

#include <cstring>

#include "gpu/kernels/sort.h"

namespace gradine::sorting {

using gpu::KeyedRow;

struct Keys {
  /// A float's bits ascend with it once the sign is flipped, and for a negative one all the others.
  template <class Bits, class T>
  GRADINE_HOST_DEVICE Bits of_float(T value) const {
    constexpr Bits kSign = Bits{1} << (8 * sizeof(Bits) - 1);
    if (value != value) return nan_is_first ? 0 : ~Bits{0};  // NOLINT(misc-redundant-expression)
    const T without_negative_zero = value + 0;
    Bits bits = 0;
    memcpy(&bits, &without_negative_zero, sizeof(bits));
    bits ^= (Bits{0} - bits / kSign) | kSign;
    return descending ? ~bits : bits;
  }

  GRADINE_HOST_DEVICE std::uint64_t operator[](Index at) const {
    if (dtype == DType::f32) return of_float<std::uint32_t>(static_cast<const float*>(data)[at]);
    if (dtype == DType::f64) return of_float<std::uint64_t>(static_cast<const double*>(data)[at]);
    const auto bits = static_cast<const std::uint64_t*>(data)[at] ^ (std::uint64_t{1} << 63);
    return descending ? ~bits : bits;
  }

  const void* data;
  /// f32, f64 or i64.
  DType dtype;
  bool descending;
  bool nan_is_first;
};

}  // namespace gradine::sorting
