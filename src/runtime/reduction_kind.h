#pragma once

#include <cstdint>

namespace gradine {

/// In a maximum and a minimum, NaN wins.
enum class Reduction : std::uint8_t { sum, max, min };

}  // namespace gradine
