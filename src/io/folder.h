// What data sets in folders share.
#pragma once

#include <gradine/shape.h>

#include "io/file.h"

namespace gradine::io {

/// Each is sorted. What is hidden, or left by an archiver or a file server, is in neither.
struct Listing {
  std::vector<Path> files;
  std::vector<Path> folders;
};

Listing list_folder(const Path& folder);

/// The last part of the path, with ASCII's letters in lower case.
std::string lower_name(const Path& file);

/// Checks the arguments of `Dataset::load`, for `size` examples of this shape.
void require_example(std::int64_t index, std::int64_t size, std::span<float> example,
                     const Shape& shape);

}  // namespace gradine::io
