#include "io/folder.h"

#include <algorithm>

namespace gradine::io {

Listing list_folder(const Path& folder) {
  std::error_code error;
  Listing listing;
  for (std::filesystem::directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error)) {
    const std::string name = entry->path().filename();
    if (name.starts_with('.') || name == "__MACOSX" || name == "@eaDir" || name == "lost+found") {
      continue;
    }
    std::error_code ignored;
    (entry->is_directory(ignored) ? listing.folders : listing.files).push_back(entry->path());
  }
  if (error) fail(folder, "cannot read the folder: {}", error.message());
  std::ranges::sort(listing.files);
  std::ranges::sort(listing.folders);
  return listing;
}

std::string lower_name(const Path& file) {
  std::string name = file.filename().string();
  for (char& letter : name) letter = letter >= 'A' && letter <= 'Z' ? letter + 32 : letter;
  return name;
}

void require_example(std::int64_t index, std::int64_t size, std::span<float> example,
                     const Shape& shape) {
  if (index >= 0 && index < size && std::ssize(example) == shape.product()) return;
  throw InvalidArgument(
      fmt::format("load: asked for {} values of example {}, but there are {} of {}", example.size(),
                  index, size, shape.product()));
}

}  // namespace gradine::io
