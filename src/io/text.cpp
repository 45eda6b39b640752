#include "io/text.h"

#include <fmt/format.h>
#include <utf8proc.h>

#include <cstdlib>
#include <memory>

namespace gradine::io {
namespace {

const utf8proc_uint8_t* code_units(std::string_view text) {
  return reinterpret_cast<const utf8proc_uint8_t*>(text.data());
}

/// Calls `visit(code point, its bytes)` for each. Stops and returns false at what is not UTF-8.
template <class Visit>
bool for_each_code_point(std::string_view text, const Visit& visit) {
  while (!text.empty()) {
    utf8proc_int32_t code = 0;
    const utf8proc_ssize_t length = utf8proc_iterate(code_units(text), std::ssize(text), &code);
    if (length < 0) return false;
    visit(code, text.substr(0, length));
    text.remove_prefix(length);
  }
  return true;
}

/// NFC, after utf8proc's further `options`.
std::string composed(std::string_view name, int options) {
  const std::string valid = as_utf8(name);
  utf8proc_uint8_t* result = nullptr;
  const utf8proc_ssize_t length =
      utf8proc_map(code_units(valid), std::ssize(valid), &result,
                   static_cast<utf8proc_option_t>(UTF8PROC_STABLE | UTF8PROC_COMPOSE | options));
  const std::unique_ptr<utf8proc_uint8_t, void (*)(void*)> owner(result, std::free);
  // On valid text, only its allocation can fail.
  if (length < 0) throw std::bad_alloc();
  return {result, result + length};
}

/// DEL and the C1 controls; the separators of lines and the overrides of direction; its isolates.
bool steers(int code) {
  return (code >= 0x7f && code <= 0x9f) || (code >= 0x2028 && code <= 0x202e) ||
         (code >= 0x2066 && code <= 0x2069);
}

}  // namespace

bool is_utf8(std::string_view text) {
  return for_each_code_point(text, [](int, std::string_view) {});
}

std::string as_utf8(std::string_view name) {
  if (is_utf8(name)) return std::string(name);
  std::string text;
  for (const unsigned char byte : name) {
    text += byte < 0x80 ? std::string(1, byte) : fmt::format("\\x{:02x}", byte);
  }
  return text;
}

std::string normalized(std::string_view name) { return composed(name, 0); }

std::string case_folded(std::string_view name) { return composed(name, UTF8PROC_CASEFOLD); }

std::string as_ascii(std::string_view name) {
  std::string text;
  for_each_code_point(composed(name, UTF8PROC_STRIPMARK), [&](int code, std::string_view) {
    text += code >= ' ' && code < 0x7f ? static_cast<char>(code) : '?';
  });
  return text;
}

std::string printable(std::string_view name) {
  std::string text;
  for_each_code_point(as_utf8(name), [&](int code, std::string_view bytes) {
    if (code < ' ') {
      text += fmt::format("\\x{:02x}", code);
    } else {
      text += steers(code) ? fmt::format("\\u{:04x}", code) : bytes;
    }
  });
  return text;
}

}  // namespace gradine::io
