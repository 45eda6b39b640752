#include "io/images/directory.h"

#include <gradine/io/images.h>
#include <gradine/io/text.h>

#include <algorithm>

#include "io/folder.h"
#include "io/images/formats.h"

namespace gradine::io {

Directory::Directory(Path path, const Directory* parent) : path_(std::move(path)), parent_(parent) {
  std::error_code error;
  const bool is_plain = parent != nullptr && !is_symlink(path_, error);
  real_ = is_plain ? parent->real_ / path_.filename() : canonical(path_, error);
  if (error) fail(path_, "cannot read the folder: {}", error.message());
}

std::string Directory::name() const {
  // The root may be given as "." or with a slash at its end.
  return normalized((parent_ != nullptr ? path_ : real_).filename().string());
}

/// Whether it is, or holds, a folder on the way that led to it.
bool Directory::closes_cycle() const {
  for (const Directory* above = parent_; above != nullptr; above = above->parent_) {
    if (std::ranges::mismatch(real_, above->real_).in1 == real_.end()) return true;
  }
  return false;
}

const Directory::Contents& Directory::contents() const {
  if (contents_) return *contents_;
  Contents found;
  Listing listing;
  try {
    listing = list_folder(path_);
  } catch (const FileError&) {
    if (parent_ == nullptr) throw;
    found.others.emplace_back(Remark::unreadable_folder, path_);
  }
  for (const Path& entry : listing.hidden) found.others.emplace_back(Remark::hidden, entry);
  for (const Path& file : listing.files) {
    if (std::error_code ignored; is_symlink(file, ignored) && !exists(file, ignored)) {
      found.others.emplace_back(Remark::dangling_link, file);
    } else if (is_picture(file)) {
      found.pictures.push_back(file);
    } else {
      found.others.emplace_back(Remark::other_file, file);
    }
  }
  for (const Path& folder : listing.folders) {
    if (!found.subfolders.emplace_back(folder, this).closes_cycle()) continue;
    found.subfolders.pop_back();
    found.others.emplace_back(Remark::cycle, folder);
  }
  contents_ = std::move(found);
  return *contents_;
}

std::vector<const Directory*> Directory::branches() const {
  std::vector<const Directory*> found;
  for (const Directory& inner : subfolders()) {
    if (!inner.pictures().empty() || inner.count() > 0) found.push_back(&inner);
  }
  return found;
}

void Directory::gather(std::vector<Path>& found, std::set<Path>& visited, Notes& notes) const {
  if (!visited.insert(real_).second) return notes.add(Remark::repeated_folder, path_);
  found.insert(found.end(), pictures().begin(), pictures().end());
  note_others(notes);
  for (const Directory& inner : subfolders()) inner.gather(found, visited, notes);
}

std::vector<Path> Directory::gather(Notes& notes) const {
  std::vector<Path> found;
  std::set<Path> visited;
  gather(found, visited, notes);
  std::ranges::sort(found);
  return found;
}

std::size_t Directory::count() const {
  if (Notes ignored; !count_) count_ = gather(ignored).size();
  return *count_;
}

void Directory::note_others(Notes& notes) const {
  for (const auto& [remark, entry] : contents().others) notes.add(remark, entry);
}

std::vector<Path> list_images(const Path& folder, std::vector<std::string>* notes) {
  Notes left_out;
  std::vector<Path> pictures = Directory(folder).gather(left_out);
  if (notes != nullptr) std::ranges::copy(left_out.lines(), std::back_inserter(*notes));
  return pictures;
}

}  // namespace gradine::io
