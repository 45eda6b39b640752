// The lines of YOLO's text file for one picture.
#pragma once

#include "io/labels/annotations.h"

namespace gradine::io::labels {

/// A line of more than five numbers is a polygon, or a box and its key points. Where no data.yaml
/// says which, the lines of a whole set vote.
class LongLines {
 public:
  /// Takes a line's numbers after its class.
  void add(std::span<const double> values);
  /// All have one length, and more speak for key points than against them.
  bool are_key_points() const { return lengths_.size() == 1 && votes_for_ > votes_against_; }
  /// All have one length, and each makes sense both ways.
  bool are_ambiguous() const { return lengths_.size() == 1 && votes_for_ + votes_against_ == 0; }

 private:
  std::set<std::size_t> lengths_;
  std::int64_t votes_for_ = 0;
  std::int64_t votes_against_ = 0;
};

/// Their labels are the file's numbers, and their boxes go from 0 to 1. Throws `FileError`.
std::vector<Object> read_yolo_objects(const Path& file, bool has_key_points, LongLines& long_lines);

}  // namespace gradine::io::labels
