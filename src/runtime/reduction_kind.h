#pragma once

#include <cstdint>

namespace gradine {

/// In a maximum, NaN wins.
enum class Reduction : std::uint8_t { sum, max };

}  // namespace gradine
