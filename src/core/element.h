// Plain access to elements of any type and layout. The reference rests on this, and on none of
// the vector code.
#pragma once

#include <gradine/spec.h>

#include <cmath>
#include <limits>

namespace gradine {

/// A stored boolean. Unlike a `bool` it may hold any byte, as a caller's memory may.
struct BoolByte {
  BoolByte() = default;
  explicit BoolByte(double value) : byte(value != 0 ? 1 : 0) {}
  explicit operator float() const { return byte != 0 ? 1 : 0; }

  std::uint8_t byte = 0;
};

/// Calls `visit(T())` with the C++ type of `dtype`, which is `BoolByte` for a boolean.
template <class Visit>
decltype(auto) with_type(DType dtype, const Visit& visit) {
  switch (dtype) {
    case DType::f32: return visit(float{});
    case DType::f64: return visit(double{});
    case DType::f16: return visit(Half{});
    case DType::bf16: return visit(BFloat16{});
    case DType::i32: return visit(std::int32_t{});
    case DType::i64: return visit(std::int64_t{});
    case DType::boolean: return visit(BoolByte{});
    case DType::u8: break;
  }
  return visit(std::uint8_t{});
}

template <class T>
double to_double(T value) {
  if constexpr (std::is_class_v<T>) {
    return static_cast<float>(value);
  } else {
    return static_cast<double>(value);
  }
}

/// Floating types round to nearest even. Integers truncate and saturate, and NaN becomes 0. A
/// boolean is true unless the value is 0.
template <class T>
T from_double(double value) {
  if constexpr (std::is_integral_v<T>) {
    using Limits = std::numeric_limits<T>;
    if (std::isnan(value)) return 0;
    if (value <= static_cast<double>(Limits::min())) return Limits::min();
    if (value >= static_cast<double>(Limits::max())) return Limits::max();
  }
  return static_cast<T>(value);
}

/// Copies a tensor's values into `values`, in logical row-major order.
void read_values(const Spec& spec, const void* data, double* values);

/// The other way. Lanes that pad a block become zero.
void write_values(const Spec& spec, const double* values, void* data);

}  // namespace gradine
