// Files such as classes.txt, which name the classes that other files give by number or colour.
#pragma once

#include "io/labels/tree.h"

namespace gradine::io::labels {

struct ClassList {
  struct Entry {
    std::string name;
    /// Its own, or else its line's among those that count.
    std::int64_t number = 0;
    /// 0xRRGGBB. Either all entries have one, or none.
    std::optional<std::uint32_t> colour{};
  };

  Path file;
  std::vector<Entry> entries;
  /// The file gives the numbers.
  bool is_numbered = false;
};

/// By its name.
bool is_class_list(const Path& file);

/// The one nearest to the root. It has no entries if there is none. Throws `FileError`.
ClassList find_class_list(Tree& tree);

}  // namespace gradine::io::labels
