// Boxes as a detector has them: a centre and a size, as shares of the picture.
#pragma once

#include <gradine/io/labels.h>

#include <algorithm>

namespace gradine::tasks {

inline io::Box corners_of(const float* centred) {
  const double x = centred[0];
  const double y = centred[1];
  return {x - centred[2] / 2.0, y - centred[3] / 2.0, x + centred[2] / 2.0, y + centred[3] / 2.0};
}

inline void write_centred(const io::Box& box, float* centred) {
  std::ranges::copy(
      std::array{(box.x1 + box.x2) / 2, (box.y1 + box.y2) / 2, box.x2 - box.x1, box.y2 - box.y1},
      centred);
}

/// Where they do not meet, it has no area.
inline io::Box intersection(const io::Box& a, const io::Box& b) {
  const double x = std::max(a.x1, b.x1);
  const double y = std::max(a.y1, b.y1);
  return {x, y, std::max(x, std::min(a.x2, b.x2)), std::max(y, std::min(a.y2, b.y2))};
}

inline double iou(const io::Box& a, const io::Box& b) {
  const double shared = intersection(a, b).area();
  return shared > 0 ? shared / (a.area() + b.area() - shared) : 0;
}

/// A target's mark: 0 for an empty place, or else its class plus 1, which is negative for a crowd.
inline std::int32_t mark_of(const io::Object& object) {
  return static_cast<std::int32_t>(object.is_crowd ? -1 - object.label : 1 + object.label);
}

/// From one example's boxes [objects, 4] and marks [objects].
inline std::vector<io::Object> objects_in(const float* boxes, std::span<const std::int32_t> marks) {
  std::vector<io::Object> objects;
  for (std::size_t i = 0; i < marks.size() && marks[i] != 0; ++i) {
    objects.push_back({corners_of(boxes + 4 * i), std::abs(marks[i]) - 1, marks[i] < 0});
  }
  return objects;
}

}  // namespace gradine::tasks
