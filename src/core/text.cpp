#include "core/text.h"

#include <fmt/args.h>
#include <fmt/format.h>

#include <charconv>
#include <cmath>

namespace gradine {
namespace {

template <class T>
T parse_number(std::string_view word, std::string_view expected) {
  T value{};
  const char* const end = std::to_address(word.end());
  const auto [stop, error] = std::from_chars(std::to_address(word.begin()), end, value);
  require(error == std::errc() && stop == end, "'{}' is not {}", word, expected);
  return value;
}

}  // namespace

std::string format_fields(std::string_view pattern, std::initializer_list<Field> fields) {
  fmt::dynamic_format_arg_store<fmt::format_context> store;
  for (const Field& field : fields) {
    std::visit([&](const auto& value) { store.push_back(value); }, field);
  }
  return fmt::vformat(pattern, store);
}

void require_magnitude(std::string_view name, double value) {
  require(std::isfinite(value) && value >= 0, "{} is {}, expected a finite number, 0 or more", name,
          value);
}

std::vector<std::string_view> split(std::string_view whole, char separator) {
  std::vector<std::string_view> parts;
  for (auto end = whole.find(separator); end != std::string_view::npos;
       end = whole.find(separator)) {
    parts.push_back(whole.substr(0, end));
    whole.remove_prefix(end + 1);
  }
  parts.push_back(whole);
  return parts;
}

std::int64_t parse_integer(std::string_view word) {
  return parse_number<std::int64_t>(word, "a 64-bit integer");
}

double parse_real(std::string_view word) { return parse_number<double>(word, "a number"); }

}  // namespace gradine
