// The names of enumerators, as problem strings and messages spell them.
#pragma once

#include <gradine/context.h>
#include <gradine/dtype.h>

#include <algorithm>
#include <array>
#include <optional>

#include "core/devices.h"
#include "core/text.h"

namespace gradine {

/// Specialise as an array of the enumerators' names, in their order. Without the attribute, GCC
/// exports the specialisations.
template <class Enum>
[[gnu::visibility("hidden")]] inline constexpr std::array<std::string_view, 0> kNames{};

template <>
inline constexpr std::array kNames<DType>{"f32", "f64", "f16", "bf16", "i32", "i64", "u8", "bool"};
template <>
inline constexpr PerDevice<const char*> kNames<Device> = [] {
  PerDevice<const char*> names{"cpu"};
  for (std::size_t i = 1; i < names.size(); ++i) names[i] = known_back_end(kAllDevices[i]).name;
  return names;
}();
template <>
inline constexpr std::array kNames<Precision>{"high", "normal", "f16", "bf16", "fast"};

template <class Enum>
std::string_view name_of(Enum value) {
  const auto position = static_cast<std::size_t>(value);
  require(position < kNames<Enum>.size(), "{} is none of {}", position, join(kNames<Enum>, ", "));
  return kNames<Enum>[position];
}

template <class Enum>
std::optional<Enum> find_name(std::string_view name) {
  const auto found = std::ranges::find(kNames<Enum>, name);
  if (found == kNames<Enum>.end()) return {};
  return static_cast<Enum>(found - kNames<Enum>.begin());
}

template <class Enum>
Enum parse_name(std::string_view name) {
  if (const auto value = find_name<Enum>(name)) return *value;
  fail("'{}' is none of {}", name, join(kNames<Enum>, ", "));
}

}  // namespace gradine
