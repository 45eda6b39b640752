// The encodings besides UTF-8 that Notepad, Excel and PowerShell save text in.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace gradine::platform {

enum class Encoding : std::uint8_t { utf16_little_endian, utf16_big_endian, windows_1252 };

/// Nothing if the bytes are no text in that encoding.
std::optional<std::string> to_utf8(std::string bytes, Encoding encoding);

}  // namespace gradine::platform
