// Comparing names.
#pragma once

#include <gradine/io/text.h>

namespace gradine::io {

/// `normalized`, and case-folded: equal for names that differ only in letter case, in any script.
std::string case_folded(std::string_view name);

/// Without accents, and with "?" for each other letter that ASCII lacks or cannot print.
std::string as_ascii(std::string_view name);

bool is_utf8(std::string_view text);

}  // namespace gradine::io
