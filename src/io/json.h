#pragma once

#include <nlohmann/json.hpp>

namespace gradine::io {

/// Throws `InvalidArgument` for text past the limits of docs/limits.md, and otherwise as the
/// parser.
nlohmann::json parse_json(std::string_view text);

}  // namespace gradine::io
