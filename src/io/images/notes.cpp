#include "io/images/notes.h"

#include <gradine/io/text.h>

#include <algorithm>
#include <set>

namespace gradine::io {
namespace {

/// In `text`, {0} is the count and {1} is the noun in its singular or plural.
struct Wording {
  std::string_view noun;
  std::string_view text;
};

Wording wording_of(Remark remark) {
  switch (remark) {
    case Remark::unused_folder:
      return {"folder", "left out {0} {1} of pictures beside the splits in use"};
    case Remark::empty_class:
      return {"folder", "left out {0} {1} with no picture that can be read"};
    case Remark::loose_picture: return {"picture", "left out {0} {1} outside the class folders"};
    case Remark::other_file: return {"file", "left out {0} {1} of no known picture format"};
    case Remark::unreadable_folder: return {"folder", "left out {0} {1} that cannot be opened"};
    case Remark::dangling_link: return {"link", "left out {0} dangling {1}"};
    case Remark::cycle: return {"link", "left out {0} {1} leading in a circle"};
    case Remark::repeated_folder:
      return {"folder", "left out {0} {1} already read under another name"};
    case Remark::hidden: return {"item", "left out {0} hidden or system {1}"};
    case Remark::other_case:
      return {"folder", "matched {0} validation {1} with a class in another letter case"};
    case Remark::copy_in_validation:
      return {"picture", "left out {0} validation {1} with a copy in the training set"};
    case Remark::copy_in_other_class:
      return {"picture", "found {0} {1} with a copy in another class"};
    case Remark::missing_picture: return {"picture", "left out the labels of {0} missing {1}"};
    case Remark::unlabelled_picture: return {"picture", "left out {0} {1} without labels"};
    case Remark::unlisted_picture: return {"picture", "left out {0} {1} outside the splits in use"};
    case Remark::labelled_twice:
      return {"picture", "took one file's labels for {0} {1} that several files label"};
    case Remark::no_objects: return {"picture", "kept {0} {1} with no objects, as background"};
    case Remark::empty_box: return {"object", "left out {0} {1} with no area inside the picture"};
    case Remark::clipped_box: return {"object", "clipped {0} {1} at the picture's border"};
    case Remark::crowd:
      return {"object", "found {0} {1} marked as a crowd, in which nothing is learnt or judged"};
    case Remark::other_shape: return {"shape", "left out {0} {1} of a kind that gives no box"};
    case Remark::mask_of_picture: return {"mask", "left out {0} {1} of other pictures"};
    case Remark::turned_picture:
      return {"picture", "turned {0} {1} upright by EXIF, and took the labels to be upright"};
    case Remark::turned_labels:
      return {"picture", "turned {0} {1} upright by EXIF, together with the labels"};
    case Remark::scaled_labels:
      return {"picture", "scaled the labels of {0} {1} from the other size that they were made at"};
  }
  return {};
}

/// The first with each extension come first, so that a few of them show all kinds.
std::vector<std::string> most_varied_first(const std::vector<Path>& entries) {
  std::set<Path> extensions;
  std::vector<std::string> names;
  std::vector<std::string> others;
  for (const Path& entry : entries) {
    (extensions.insert(entry.extension()).second ? names : others).push_back(entry.string());
  }
  std::ranges::move(others, std::back_inserter(names));
  return names;
}

}  // namespace

void Notes::add(std::string_view line) { lines_.push_back(printable(line)); }

std::vector<Path> Notes::take(Remark remark) {
  auto entry = entries_.extract(remark);
  return entry ? std::move(entry.mapped()) : std::vector<Path>();
}

std::vector<std::string> Notes::lines() const {
  std::vector<std::string> all = lines_;
  for (const auto& [remark, entries] : entries_) {
    const auto [noun, text] = wording_of(remark);
    const std::string nouns = std::string(noun) + (entries.size() == 1 ? "" : "s");
    all.push_back(fmt::format(fmt::runtime(text), entries.size(), nouns) + ": " +
                  first_few(most_varied_first(entries)));
  }
  return all;
}

std::string first_few(std::span<const std::string> names) {
  const std::size_t shown = std::min<std::size_t>(names.size(), 4);
  std::string text;
  for (std::size_t i = 0; i < shown; ++i) text += (i == 0 ? "" : ", ") + printable(names[i]);
  return shown == names.size() ? text : fmt::format("{} and {} more", text, names.size() - shown);
}

}  // namespace gradine::io
