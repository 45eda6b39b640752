// The images of multi-scale attention, whose sizes are data.
#pragma once

#include <array>
#include <string_view>

#include "backends/host_device.h"
#include "core/index.h"

namespace gradine::sampling {

/// Up to this, f32 holds every pixel's position and edges exactly, even mirrored.
inline constexpr Index kLongestSide = Index{1} << 22;

/// An image among the pixels of all levels.
struct ImageLevel {
  std::int32_t height = 0;
  std::int32_t width = 0;
  std::int32_t start = 0;
};

enum LevelFault : std::uint8_t { kBadSides, kBadStart, kBadTotal };

inline constexpr std::array<std::string_view, 3> kLevelFaults{
    "spatial_shapes[{}] is ({}, {}), expected sides of 0 to 2^22",
    "level_start_index[{}] is {}, expected {}: the pixels of the levels before it",
    "spatial_shapes up to row {} add up to {} pixels, but value has {}"};

/// Fills `levels`, or at the first fault calls `complain(fault, its three values)`. The levels that
/// it has filled by then lie within `pixels`, which is below 2³¹.
template <class Complain>
GRADINE_HOST_DEVICE void read_levels(const Index* shapes, const Index* starts, Index count,
                                     Index pixels, ImageLevel* levels, const Complain& complain) {
  Index total = 0;
  for (Index l = 0; l < count; ++l) {
    const Index height = shapes[2 * l];
    const Index width = shapes[2 * l + 1];
    if (height < 0 || width < 0 || height > kLongestSide || width > kLongestSide) {
      return complain(kBadSides, l, height, width);
    }
    if (starts[l] != total) return complain(kBadStart, l, starts[l], total);
    total += height * width;
    if (total > pixels || (l + 1 == count && total < pixels)) {
      return complain(kBadTotal, l, total, pixels);
    }
    levels[l] = {static_cast<std::int32_t>(height), static_cast<std::int32_t>(width),
                 static_cast<std::int32_t>(starts[l])};
  }
}

}  // namespace gradine::sampling
