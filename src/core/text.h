// Messages. fmt does the work in one translation unit, so that the others compile quickly.
#pragma once

#include <gradine/error.h>

#include <concepts>
#include <cstdint>
#include <initializer_list>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

namespace gradine {

using Field = std::variant<std::int64_t, double, std::string>;

GRADINE_API std::string format_fields(std::string_view pattern,
                                      std::initializer_list<Field> fields);

template <class T>
Field to_field(const T& value) {
  if constexpr (std::integral<T>) {
    return static_cast<std::int64_t>(value);
  } else if constexpr (std::floating_point<T>) {
    return static_cast<double>(value);
  } else if constexpr (std::convertible_to<T, std::string_view>) {
    return std::string(value);
  } else {
    return std::string(to_string(value));
  }
}

/// As `fmt::format`, for numbers, strings and whatever has a `to_string`.
template <class... Args>
std::string text(std::string_view pattern, const Args&... args) {
  return format_fields(pattern, {to_field(args)...});
}

template <class Exception = InvalidArgument, class... Args>
[[noreturn, gnu::cold, gnu::noinline]] void fail(std::string_view pattern, const Args&... args) {
  throw Exception(text(pattern, args...));
}

template <class Exception = InvalidArgument, class... Args>
void require(bool condition, std::string_view pattern, const Args&... args) {
  if (!condition) fail<Exception>(pattern, args...);
}

/// Throws `InvalidArgument` unless `value` is finite, and 0 or more.
void require_magnitude(std::string_view name, double value);

/// The range's items with `separator` between them.
template <class Range>
std::string join(const Range& items, std::string_view separator) {
  std::string joined;
  std::string_view between;
  for (const auto& item : items) {
    joined += text("{}{}", between, item);
    between = separator;
  }
  return joined;
}

/// The parts of `whole` between separators, empty ones included.
std::vector<std::string_view> split(std::string_view whole, char separator);

/// These read all of `word`, or throw `InvalidArgument`.
std::int64_t parse_integer(std::string_view word);
double parse_real(std::string_view word);

}  // namespace gradine
