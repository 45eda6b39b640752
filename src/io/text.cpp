#include <fmt/format.h>
#include <gradine/io/text.h>

#include <bit>
#include <nlohmann/json.hpp>

namespace gradine::io {
namespace {

bool is_utf8(std::string_view text) {
  try {
    static_cast<void>(nlohmann::json(text).dump());
    return true;
  } catch (const nlohmann::json::type_error&) {
    return false;
  }
}

/// DEL and the C1 controls; the separators of lines and the overrides of direction; its isolates.
bool steers(char32_t code) {
  return (code >= 0x7f && code <= 0x9f) || (code >= 0x2028 && code <= 0x202e) ||
         (code >= 0x2066 && code <= 0x2069);
}

}  // namespace

std::string as_utf8(std::string_view name) {
  if (is_utf8(name)) return std::string(name);
  std::string text;
  for (const unsigned char byte : name) {
    text += byte < 0x80 ? std::string(1, byte) : fmt::format("\\x{:02x}", byte);
  }
  return text;
}

std::string printable(std::string_view name) {
  const std::string valid = as_utf8(name);
  std::string text;
  for (std::size_t at = 0; at < valid.size();) {
    const auto lead = static_cast<unsigned char>(valid[at]);
    const int ones = std::countl_one(lead);
    const std::string_view letter = std::string_view(valid).substr(at, std::max(ones, 1));
    std::uint32_t code = lead & (0x7f >> ones);
    for (const char byte : letter.substr(1)) code = code << 6 | (byte & 0x3f);
    if (code < ' ') {
      text += fmt::format("\\x{:02x}", code);
    } else {
      text += steers(code) ? fmt::format("\\u{:04x}", code) : letter;
    }
    at += letter.size();
  }
  return text;
}

}  // namespace gradine::io
