// What data sets in folders share.
#pragma once

#include <gradine/shape.h>

#include "io/file.h"

namespace gradine::io {

/// Each is sorted. A link counts as what it leads to, or as a file if it leads nowhere.
struct Listing {
  std::vector<Path> files;
  std::vector<Path> folders;
  /// What is hidden, or was left by an operating system, an archiver or a file server.
  std::vector<Path> hidden;
};

Listing list_folder(const Path& folder);

/// The last part of the path, with ASCII's letters in lower case.
std::string lower_name(const Path& file);

bool is_one_of(std::string_view word, std::initializer_list<std::string_view> words);

/// Checks the arguments of `Dataset::load`, for `size` examples of this shape.
void require_example(std::int64_t index, std::int64_t size, std::span<float> example,
                     const Shape& shape);

}  // namespace gradine::io
