#pragma once

#include <cstdint>

namespace gradine {

enum class Loss : std::uint8_t { mse, smooth_l1, binary_cross_entropy, with_logits, focal };

}  // namespace gradine
