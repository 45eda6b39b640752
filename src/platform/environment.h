// The process's environment variables.
#pragma once

#include <charconv>
#include <cstdlib>
#include <optional>
#include <string_view>

namespace gradine::platform {

/// Empty if the variable is not set.
inline std::string_view environment(const char* variable) {
  const char* const value = std::getenv(variable);
  return value != nullptr ? value : "";
}

/// The number, 0 or more, with which the variable begins, if it does.
inline std::optional<int> count_in(const char* variable) {
  std::string_view value = environment(variable);
  while (value.starts_with(' ')) value.remove_prefix(1);
  int count = -1;
  std::from_chars(value.data(), value.data() + value.size(), count);
  return count >= 0 ? std::optional(count) : std::nullopt;
}

}  // namespace gradine::platform
