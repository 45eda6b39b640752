// Operators that are in no list, since users define them. A problem carries the record of such an
// operator in place of options, so each node, call and plan keeps it alive.
#pragma once

#include "runtime/operator.h"

namespace gradine {

using CustomRecord = std::shared_ptr<const Operator>;

/// The record that `options` holds, or else the library's operator of this name.
inline const Operator& find_operator(std::string_view name, const std::any& options) {
  const auto* const custom = std::any_cast<CustomRecord>(&options);
  return custom != nullptr ? **custom : find_operator(name);
}

}  // namespace gradine
