#include "io/json.h"

#include <fmt/format.h>
#include <gradine/error.h>

#include <algorithm>

namespace gradine::io {
namespace {

void clamp_reals(nlohmann::json& value) {
  if (value.is_number_float()) value = std::clamp(value.get<double>(), -0x1p62, 0x1p62);
  if (!value.is_structured()) return;
  for (nlohmann::json& part : value) clamp_reals(part);
}

}  // namespace

nlohmann::json parse_json(std::string_view text) {
  constexpr int kDeepest = 16;
  constexpr int kMostValues = 1 << 22;
  // A value of one byte may take a hundred in memory, and the parser has no limits of its own.
  int depth = 0;
  int values = 0;
  bool quoted = false;
  for (std::size_t at = 0; at < text.size() && depth >= 0; ++at) {
    const char sign = text[at];
    if (sign == '\\') ++at;
    if (sign == '"') quoted = !quoted;
    if (quoted) continue;
    if (sign == ']' || sign == '}') --depth;
    const bool opens = sign == '[' || sign == '{';
    if (opens && ++depth > kDeepest) {
      throw InvalidArgument(fmt::format("its JSON nests deeper than the limit of {}", kDeepest));
    }
    if ((opens || sign == ',') && ++values > kMostValues) {
      throw InvalidArgument(
          fmt::format("its JSON has more values than the limit of {}", kMostValues));
    }
  }
  nlohmann::json value = nlohmann::json::parse(text);
  clamp_reals(value);
  return value;
}

}  // namespace gradine::io
