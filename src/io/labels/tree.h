// The files of a data set, and which of them belong together.
#pragma once

#include <optional>
#include <set>
#include <unordered_map>

#include "io/images/folder_names.h"
#include "io/images/notes.h"

namespace gradine::io::labels {

/// In lower case, with its dot.
std::string ending_of(const Path& file);
/// Such as images/ and masks/, which say what kind of file they hold and nothing else.
bool is_picture_folder(const Path& folder);
bool is_label_folder(const Path& folder);

/// Without what `gradine predict` has written beside its pictures, under their names.
std::vector<Path> without_results(std::vector<Path> pictures);

/// All below a root. It is listed when it is first asked about.
class Tree {
 public:
  Tree(Path root, Notes& notes);

  const Path& root() const { return root_; }
  Notes& notes() const { return notes_; }
  /// Each is sorted.
  const std::vector<Path>& pictures();
  /// Those that are not in a folder such as masks/, where there is one such as images/.
  std::vector<Path> photographs();
  std::vector<Path> files_ending(std::initializer_list<std::string_view> endings);

  /// The way from the root to it.
  Path below_root(const Path& path) const;
  /// Its name, or that of a folder above it, says that it holds labels.
  bool is_named_as_labels(const Path& file) const;
  /// The split of a file's outermost folder with such a name. "test track" is none.
  SplitName split_of(const Path& file) const;
  /// That of a label file's own name, or else of its folders.
  Split split_of_labels(const Path& file) const;

  /// The pictures that may be meant by `name` in this label file, which has it in that split. The
  /// name may have backslashes, another letter case, the folders of another machine, or no ending.
  std::vector<Path> find(std::string_view name, const Path& label_file, Split split = Split::none);

 private:
  void list();
  void index();
  std::vector<Path> find_by_key(const Path& name, const Path& label_file) const;

  Path root_;
  Path working_folder_ = std::filesystem::current_path();
  Path absolute_root_;
  Notes& notes_;
  std::optional<std::vector<Path>> pictures_;
  std::vector<Path> others_;
  /// Places in `pictures_`, by each tail of the path below the root: "a/b/1", "b/1" and "1".
  std::unordered_map<std::string, std::vector<std::size_t>> by_tail_;
  std::set<std::string> folder_names_;
  /// Those that have a folder of pictures.
  std::set<Split> splits_;
};

/// For each picture, the one of `files` that has its name in a folder that goes with its own, or
/// an empty path. `images/val/1.jpg` has `labels/val/1.txt`, or a mask `1_mask.png`.
std::vector<Path> pair_up(const Tree& tree, const std::vector<Path>& pictures,
                          const std::vector<Path>& files);

/// The name of a file before its ending and any suffix such as "_mask", if it has one of those.
std::optional<std::string> without_mask_suffix(const Path& file);

}  // namespace gradine::io::labels
