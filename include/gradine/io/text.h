// Names from files and folders, which may hold any bytes. Part of gradine::io.
#pragma once

#include <gradine/standard_library.h>

#include <string>

namespace gradine::io {

/// The name itself if it is UTF-8. Otherwise its bytes above 127 are spelled out, as "\xe9".
GRADINE_API std::string as_utf8(std::string_view name);

/// `as_utf8`, in Unicode's composed form (NFC), so that all spellings of "café" are equal.
GRADINE_API std::string normalized(std::string_view name);

/// `as_utf8`, as one line that cannot steer a terminal. ASCII's controls below the space become
/// "\x1b"; other controls, and the marks that reverse text, are spelled as in JSON: "\u202e".
GRADINE_API std::string printable(std::string_view name);

}  // namespace gradine::io
