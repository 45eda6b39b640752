// Comparing names.
#pragma once

#include <gradine/io/text.h>

namespace gradine::io {

/// `normalized`, and case-folded: equal for names that differ only in letter case, in any script.
std::string case_folded(std::string_view name);

}  // namespace gradine::io
