// What the reader of a folder tells its user.
#pragma once

#include <map>

#include "io/file.h"

namespace gradine::io {

/// What can be said of many files or folders at once, in the order in which it is told.
enum class Remark : std::uint8_t {
  unused_folder,
  empty_class,
  loose_picture,
  other_file,
  unreadable_folder,
  dangling_link,
  cycle,
  repeated_folder,
  hidden,
  other_case,
  copy_in_validation,
  copy_in_other_class,
  // Those of label files.
  missing_picture,
  unlabelled_picture,
  unlisted_picture,
  labelled_twice,
  no_objects,
  empty_box,
  clipped_box,
  crowd,
  other_shape,
  mask_of_picture,
  turned_picture,
  turned_labels,
  scaled_labels,
};

class Notes {
 public:
  void add(std::string_view line);
  void add(Remark remark, const Path& entry) { entries_[remark].push_back(entry); }
  /// Returns the entries of a remark, which is then not told.
  std::vector<Path> take(Remark remark);

  /// Printable. A remark takes one line, with a count and the first few paths.
  std::vector<std::string> lines() const;

 private:
  std::vector<std::string> lines_;
  std::map<Remark, std::vector<Path>> entries_;
};

/// "a, b, c, d and 7 more".
std::string first_few(std::span<const std::string> names);

}  // namespace gradine::io
