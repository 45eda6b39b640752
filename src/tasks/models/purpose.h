// What a network's outputs mean, and how its metadata says so.
#pragma once

#include <gradine/tasks/flags.h>

namespace gradine::tasks {

struct Purpose {
  Task task = Task::classify;
  /// A classifier gives any number of labels for a picture.
  bool is_multi_label = false;
  /// A detector's logits end with one for "no object", and go through a softmax and not a sigmoid.
  bool has_no_object = false;
  /// The height and the width of a detector's grid, which has one answer for each cell. Its
  /// overlapping boxes are suppressed. Without a grid, it has queries as DETR has.
  std::optional<Shape> grid{};
  /// The least score that counts by default.
  double threshold = 0.5;
  /// The backbone's values on which a head of ours stands.
  std::vector<std::string> features{};
};

/// That of non-maximum suppression.
inline constexpr double kSuppressedOverlap = 0.6;

/// Nothing for a classifier with one label, and for other programs' files. Throws
/// `InvalidArgument`.
std::optional<Purpose> stored_purpose(const std::map<std::string, std::string>& metadata);
void store_purpose(const Purpose& purpose, std::map<std::string, std::string>& metadata);

}  // namespace gradine::tasks
