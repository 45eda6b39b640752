#include "io/folder.h"

#include <algorithm>

namespace gradine::io {
namespace {

bool is_hidden(const Path& entry) {
  const std::string name = lower_name(entry);
  return name.starts_with('.') || name.starts_with("found.00") ||
         // Windows
         is_one_of(name,
                   {"$recycle.bin", "system volume information", "thumbs.db", "desktop.ini"}) ||
         // In these capitals, since "recycled" may well be a class.
         is_one_of(entry.filename().string(), {"RECYCLER", "RECYCLED"}) ||
         // macOS
         is_one_of(name, {"__macosx", "icon\r", "network trash folder", "temporary items"}) ||
         // Linux, Python, and the file servers of Synology and QNAP
         is_one_of(name, {"lost+found", "__pycache__", "@eadir", "#recycle", "#snapshot",
                          "@recycle", "@recently-snapshot", "@__thumb"});
}

}  // namespace

Listing list_folder(const Path& folder) {
  std::error_code error;
  Listing listing;
  for (std::filesystem::directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error)) {
    if (is_hidden(entry->path())) {
      listing.hidden.push_back(entry->path());
      continue;
    }
    std::error_code ignored;
    (entry->is_directory(ignored) ? listing.folders : listing.files).push_back(entry->path());
  }
  if (error) fail(folder, "cannot read the folder: {}", error.message());
  std::ranges::sort(listing.files);
  std::ranges::sort(listing.folders);
  std::ranges::sort(listing.hidden);
  return listing;
}

std::string lower_name(const Path& file) {
  std::string name = file.filename().string();
  for (char& letter : name) letter = letter >= 'A' && letter <= 'Z' ? letter + 32 : letter;
  return name;
}

bool is_one_of(std::string_view word, std::initializer_list<std::string_view> words) {
  return std::ranges::find(words, word) != words.end();
}

void require_example(std::int64_t index, std::int64_t size, std::span<float> example,
                     const Shape& shape) {
  if (index >= 0 && index < size && std::ssize(example) == shape.product()) return;
  throw InvalidArgument(
      fmt::format("load: asked for {} values of example {}, but there are {} of {}", example.size(),
                  index, size, shape.product()));
}

}  // namespace gradine::io
