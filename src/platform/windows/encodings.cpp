#include "platform/encodings.h"

#include <cstring>

#include "platform/windows/api.h"

namespace gradine::platform {

std::optional<std::string> to_utf8(std::string bytes, Encoding encoding) {
  if (bytes.empty()) return "";
  if (bytes.size() > INT32_MAX / 3) return {};
  const auto size = static_cast<int>(bytes.size());
  std::wstring wide(size, 0);
  if (encoding == Encoding::windows_1252) {
    MultiByteToWideChar(1252, 0, bytes.data(), size, wide.data(), size);
  } else {
    if (size % 2 != 0) return {};
    wide.resize(size / 2);
    if (encoding == Encoding::utf16_big_endian) _swab(bytes.data(), bytes.data(), size);
    std::memcpy(wide.data(), bytes.data(), size);
  }
  std::string text(3 * wide.size(), 0);
  text.resize(WideCharToMultiByte(CP_UTF8, WC_ERR_INVALID_CHARS, wide.data(),
                                  static_cast<int>(wide.size()), text.data(),
                                  static_cast<int>(text.size()), nullptr, nullptr));
  return text.empty() ? std::nullopt : std::optional(text);
}

}  // namespace gradine::platform
