#pragma once

#include <cstdint>

namespace gradine {

/// What becomes of the losses of single elements or samples. The mean of none is NaN, unless a
/// loss says otherwise.
enum class LossReduction : std::uint8_t { mean, sum, none };

}  // namespace gradine
