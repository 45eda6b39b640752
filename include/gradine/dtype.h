#pragma once

#include <gradine/standard_library.h>

#include <concepts>
#include <cstdint>
#include <string_view>

namespace gradine {

/// The type of a tensor's elements. A `boolean` is one byte. Kernels make 0 or 1, and take any
/// other value for true.
enum class DType : std::uint8_t { f32, f64, f16, bf16, i32, i64, u8, boolean };

/// An IEEE binary16 number. Construction rounds to nearest even.
struct GRADINE_API Half {
  Half() = default;
  explicit Half(double value);
  explicit operator float() const;

  std::uint16_t bits = 0;
};

/// The upper half of an IEEE binary32 number. Construction rounds to nearest even.
struct GRADINE_API BFloat16 {
  BFloat16() = default;
  explicit BFloat16(double value);
  explicit operator float() const;

  std::uint16_t bits = 0;
};

/// The C++ types that a tensor can hold.
template <class T>
concept Element =
    std::same_as<T, float> || std::same_as<T, double> || std::same_as<T, Half> ||
    std::same_as<T, BFloat16> || std::same_as<T, std::int32_t> || std::same_as<T, std::int64_t> ||
    std::same_as<T, std::uint8_t> || std::same_as<T, bool>;

/// The `DType` of a C++ type.
template <Element T>
constexpr DType dtype_of() {
  if (std::same_as<T, float>) return DType::f32;
  if (std::same_as<T, double>) return DType::f64;
  if (std::same_as<T, Half>) return DType::f16;
  if (std::same_as<T, BFloat16>) return DType::bf16;
  if (std::same_as<T, std::int32_t>) return DType::i32;
  if (std::same_as<T, std::int64_t>) return DType::i64;
  return std::same_as<T, bool> ? DType::boolean : DType::u8;
}

/// Bytes in one element.
constexpr std::int64_t size_of(DType dtype) {
  switch (dtype) {
    case DType::f64:
    case DType::i64: return 8;
    case DType::f32:
    case DType::i32: return 4;
    case DType::f16:
    case DType::bf16: return 2;
    case DType::u8:
    case DType::boolean: break;
  }
  return 1;
}

/// True for `f32`, `f64`, `f16` and `bf16`.
constexpr bool is_floating(DType dtype) {
  return dtype == DType::f32 || dtype == DType::f64 || dtype == DType::f16 || dtype == DType::bf16;
}

/// True for `i32`, `i64` and `u8`.
constexpr bool is_integer(DType dtype) {
  return dtype == DType::i32 || dtype == DType::i64 || dtype == DType::u8;
}

/// The enumerator's name, such as "f32". That of `boolean` is "bool".
GRADINE_API std::string_view to_string(DType dtype);

}  // namespace gradine
