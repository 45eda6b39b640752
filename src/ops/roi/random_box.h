#pragma once

#include <array>

#include "core/random.h"

namespace gradine::roi {

/// (image, x1, y1, x2, y2), like a detector's proposal: anywhere in the image and often across its
/// border, from a 25th to four fifths of its size, and up to twice as long as it is wide.
inline std::array<double, 5> random_box(Random& random, Index images, double height, double width) {
  const auto image = static_cast<double>(random.below(images));
  const double x = random.uniform(0, width);
  const double y = random.uniform(0, height);
  const double size = 0.04 * std::pow(20, random.uniform());
  const double stretch = std::exp2(random.uniform(-0.5, 0.5));
  const double half_width = width * size * stretch / 2;
  const double half_height = height * size / stretch / 2;
  return {image, x - half_width, y - half_height, x + half_width, y + half_height};
}

}  // namespace gradine::roi
