// What the three measures of overlap share, on every device.
#pragma once

#include <cstdint>

namespace gradine::boxes {

enum class Measure : std::uint8_t { iou, generalized_iou, loss };

/// The value of a pair of boxes is offset + factor·(I / (U + ε) − (H − U) / (H + ε)), for the areas
/// of their intersection, their union and their hull. The last term counts only if `generalized`.
template <class T>
struct Formula {
  T epsilon = 0;
  T offset = 0;
  T factor = 1;
  bool generalized = false;
};

}  // namespace gradine::boxes
