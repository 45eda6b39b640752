#include "io/labels/tree.h"

#include <gradine/io/drawing.h>

#include <algorithm>
#include <ranges>

#include "io/folder.h"
#include "io/images/directory.h"
#include "io/images/formats.h"
#include "io/labels/text_file.h"
#include "io/text.h"

namespace gradine::io::labels {
namespace {

/// The words of a folder's name, but for that of a split: "train_images" gives "images".
std::string subject_of(const Path& folder) {
  std::string subject;
  const std::string name = folder.filename().string();
  for (const std::string_view word : parts_of(name, " _-")) {
    if (split_name(word).split == Split::none) subject += keyword(word);
  }
  return subject;
}

Path without_picture_ending(Path name) {
  if (has_picture_ending(name)) name.replace_extension();
  return name;
}

/// Equal for all spellings of a picture's path.
std::string key_of(const Path& name) {
  return case_folded(without_picture_ending(name.lexically_normal()).generic_string());
}

/// The path without its first part.
Path tail_of(const Path& path) {
  Path tail;
  for (const Path& part : path | std::views::drop(1)) tail /= part;
  return tail;
}

/// Keeps those for which `holds` is true, if there are any.
void prefer(std::vector<Path>& files, const auto& holds) {
  if (std::ranges::any_of(files, holds)) std::erase_if(files, std::not_fn(holds));
}

/// The folders that a label file's names most likely start from. CVAT's
/// annotations/instances_val.json has those of images/val/.
std::vector<Path> bases_of(const Path& label_file) {
  const Path own = label_file.parent_path();
  if (!is_label_folder(absolute(label_file).parent_path())) return {own};
  const std::string stem = label_file.stem().string();
  const std::string subset = stem.substr(stem.find('_') + 1);
  return {own, own / "../images" / subset, own / ".." / subset, own / "../images"};
}

/// `name` before a last word such as these.
std::optional<std::string> without_suffix(const std::string& name,
                                          std::initializer_list<std::string_view> words) {
  const std::size_t mark = name.find_last_of("_-.");
  if (mark == std::string::npos || !is_one_of(keyword(name.substr(mark)), words)) return {};
  return name.substr(0, mark);
}

/// The folders from the root to a file, but for what they say of the kind of file.
std::string place_of(const Tree& tree, const Path& file) {
  std::string place;
  for (const Path& folder : tree.below_root(file).parent_path()) {
    const Split split = split_name(folder.string()).split;
    if (split != Split::none) {
      place += fmt::format("{}/", static_cast<int>(split));
    } else if (folder != "." && !is_picture_folder(folder) && !is_label_folder(folder)) {
      place += case_folded(folder.string()) + '/';
    }
  }
  return place;
}

}  // namespace

std::string ending_of(const Path& file) { return Path(lower_name(file)).extension().string(); }

bool is_picture_folder(const Path& folder) {
  return is_one_of(subject_of(folder), {"images", "image", "imgs", "img", "jpegimages", "imgdir",
                                        "pictures", "photos", "frames"});
}

bool is_label_folder(const Path& folder) {
  return is_one_of(subject_of(folder),
                   {"labels", "label", "masks", "mask", "annotations", "annotation", "ann", "annot",
                    "anndir", "trainannot", "valannot", "testannot", "segmentationclass", "gt",
                    "groundtruth", "xmls", "xml"});
}

std::optional<std::string> without_mask_suffix(const Path& file) {
  return without_suffix(file.stem().string(),
                        {"mask", "label", "labels", "seg", "segmentation", "gt", "l"});
}

std::vector<Path> without_results(std::vector<Path> pictures) {
  std::unordered_map<std::string, int> uses;
  for (const Path& file : pictures) ++uses[without_picture_ending(file).string()];
  std::erase_if(pictures, [&](const Path& file) {
    return uses[without_picture_ending(file).string()] > 1 && is_own_png(file);
  });
  return pictures;
}

Tree::Tree(Path root, Notes& notes)
    : root_(std::move(root)),
      absolute_root_((working_folder_ / root_ / "").lexically_normal()),
      notes_(notes) {}

void Tree::list() {
  if (pictures_) return;
  pictures_ = without_results(Directory(root_).gather(notes_));
  others_ = notes_.take(Remark::other_file);
  std::ranges::sort(others_);
}

std::vector<Path> Tree::photographs() {
  std::vector<Path> found = pictures();
  const auto is_in_images = [&](const Path& file) {
    return std::ranges::any_of(below_root(file).parent_path(), is_picture_folder);
  };
  if (std::ranges::none_of(found, is_in_images)) return found;
  prefer(found, [&](const Path& file) {
    const Path folders = below_root(file).parent_path();
    return std::ranges::none_of(folders.begin(), std::ranges::find_if(folders, is_picture_folder),
                                is_label_folder);
  });
  return found;
}

const std::vector<Path>& Tree::pictures() {
  list();
  return *pictures_;
}

std::vector<Path> Tree::files_ending(std::initializer_list<std::string_view> endings) {
  list();
  std::vector<Path> found;
  // Excel keeps a file such as "~$labels.csv" beside one that it has open.
  std::ranges::copy_if(others_, std::back_inserter(found), [&](const Path& file) {
    return is_one_of(ending_of(file), endings) && !lower_name(file).starts_with("~$");
  });
  return found;
}

bool Tree::is_named_as_labels(const Path& file) const {
  return std::ranges::any_of(below_root(file).replace_extension(), is_label_folder);
}

Path Tree::below_root(const Path& path) const {
  return (working_folder_ / path).lexically_normal().lexically_relative(absolute_root_);
}

SplitName Tree::split_of(const Path& file) const {
  SplitName found;
  for (const Path& folder : below_root(file).parent_path()) {
    const SplitName name = split_name(folder.string());
    if (name.plain) return name;
    if (found.split == Split::none && folder.string().find(' ') == std::string::npos) found = name;
  }
  return found;
}

Split Tree::split_of_labels(const Path& file) const {
  const Split own = split_name(file.stem().string()).split;
  return own != Split::none ? own : split_of(file).split;
}

void Tree::index() {
  if (!by_tail_.empty()) return;
  for (std::size_t i = 0; i < pictures().size(); ++i) {
    const Path path = below_root(pictures()[i]);
    splits_.insert(split_of(pictures()[i]).split);
    for (Path tail = path; !tail.empty(); tail = tail_of(tail)) by_tail_[key_of(tail)].push_back(i);
    folder_names_.insert(key_of(path.parent_path().filename()));
  }
}

std::vector<Path> Tree::find_by_key(const Path& name, const Path& label_file) const {
  const auto ending_in = [&](const Path& tail) {
    std::vector<Path> files;
    if (const auto found = by_tail_.find(key_of(tail)); found != by_tail_.end()) {
      for (const std::size_t i : found->second) files.push_back((*pictures_)[i]);
    }
    return files;
  };
  const Path beside = below_root(label_file).parent_path();
  for (Path tail = name; !tail.empty(); tail = tail_of(tail)) {
    std::vector<Path> files = ending_in(beside / tail);
    if (files.empty()) files = ending_in(tail);
    if (!files.empty()) return files;
    // Where cats/1.jpg is missing, dogs/1.jpg is another picture.
    const Path folder = *tail.begin();
    if (folder_names_.contains(key_of(folder)) && !is_picture_folder(folder)) break;
  }
  return {};
}

std::vector<Path> Tree::find(std::string_view name, const Path& label_file, Split split) {
  constexpr std::size_t kLongestPath = 1024;
  std::string written(trimmed(name));
  if (written.empty() || written.size() > kLongestPath) return {};
  std::ranges::replace(written, '\\', '/');
  const Path path(written);
  for (const Path& base : bases_of(label_file)) {
    const Path direct = (base / path).lexically_normal();
    if (std::error_code ignored; is_regular_file(direct, ignored) && is_picture(direct))
      return {direct};
  }
  index();
  std::vector<Path> files = find_by_key(path.relative_path(), label_file);
  // Where valid/1.jpg is missing, train/1.jpg is another picture. But val.csv may list some of
  // train/.
  if (split == Split::none) split = split_of_labels(label_file);
  std::erase_if(files, [&](const Path& file) {
    const Split own = split_of(file).split;
    return own != split && own != Split::none && split != Split::none && splits_.contains(split);
  });
  // Of several, the one in that split, and then the one that is spelled just so.
  prefer(files, [&](const Path& file) { return split_of(file).split == split; });
  prefer(files, [&](const Path& file) { return !is_label_folder(file.parent_path()); });
  prefer(files, [&](const Path& file) { return ending_of(file) == ending_of(path); });
  prefer(files, [&](const Path& file) { return file.filename() == path.filename(); });
  for (Path& file : files) file = file.lexically_normal();
  return files;
}

std::vector<Path> pair_up(const Tree& tree, const std::vector<Path>& pictures,
                          const std::vector<Path>& files) {
  std::vector<Path> pairs(pictures.size());
  std::vector<bool> is_taken(files.size());
  // Each pass pairs what is left, and only where a key leaves no choice of the file.
  const auto pass = [&](const auto& place, const auto& stem) {
    std::unordered_map<std::string, std::vector<std::size_t>> by_key;
    for (std::size_t i = 0; i < files.size(); ++i) {
      if (!is_taken[i]) by_key[place(files[i]) + case_folded(stem(files[i]))].push_back(i);
    }
    for (std::size_t i = 0; i < pictures.size(); ++i) {
      if (!pairs[i].empty() || by_key.empty()) continue;
      const std::string own = pictures[i].stem().string();
      auto found = by_key.find(place(pictures[i]) + case_folded(own));
      if (const auto shorter = without_suffix(own, {"sat", "img", "image", "rgb"});
          shorter && found == by_key.end()) {
        found = by_key.find(place(pictures[i]) + case_folded(*shorter));
      }
      if (found == by_key.end() || found->second.size() != 1) continue;
      const Path& file = files[found->second[0]];
      const std::array splits{tree.split_of(file).split, tree.split_of(pictures[i]).split};
      if (splits[0] != splits[1] && std::ranges::count(splits, Split::none) == 0) continue;
      pairs[i] = file;
      is_taken[found->second[0]] = true;
    }
  };
  const auto own_folder = [](const Path& file) { return file.parent_path().string() + '/'; };
  const auto twin_folder = [&](const Path& file) { return place_of(tree, file); };
  const auto plain = [](const Path& file) { return without_picture_ending(file.stem()).string(); };
  const auto shorn = [&](const Path& file) {
    return without_mask_suffix(file).value_or(plain(file));
  };
  pass(own_folder, plain);
  pass(own_folder, shorn);
  pass(twin_folder, plain);
  pass(twin_folder, shorn);

  // A name that only one picture has needs no folder to go with it.
  std::unordered_map<std::string, int> uses;
  for (const Path& picture : pictures) ++uses[case_folded(picture.stem().string())];
  const auto anywhere = [](const Path& /*file*/) { return std::string(); };
  pass(anywhere, [&](const Path& file) {
    const std::string stem = uses.contains(case_folded(plain(file))) ? plain(file) : shorn(file);
    const auto found = uses.find(case_folded(stem));
    return found != uses.end() && found->second == 1 ? stem : "/";
  });
  return pairs;
}

}  // namespace gradine::io::labels
