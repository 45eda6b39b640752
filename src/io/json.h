#pragma once

#include <nlohmann/json.hpp>

namespace gradine::io {

/// Throws `InvalidArgument` for text past the limits of docs/limits.md, and otherwise as the
/// parser. Reals are clamped to ±2⁶², which is past every limit, so that any can be read as an i64.
nlohmann::json parse_json(std::string_view text);

}  // namespace gradine::io
