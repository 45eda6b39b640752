// Text files that list the pictures of a split, one on each line.
#include <algorithm>

#include "io/folder.h"
#include "io/labels/annotations.h"
#include "io/labels/text_file.h"

namespace gradine::io::labels {
namespace {

std::set<Path> listed_in(Tree& tree, const Path& list) {
  std::set<Path> pictures;
  const std::string text = read_text(list, kLargestTable);
  for (const std::string_view line : lines_of(text)) {
    const std::vector<Path> found = tree.find(line, list);
    pictures.insert(found.begin(), found.end());
    if (found.empty()) tree.notes().add(Remark::missing_picture, excerpt(line));
  }
  return pictures;
}

}  // namespace

void split_by_lists(Tree& tree, Annotations& annotations) {
  // Pascal VOC has lists for each task, and for each class, as cat_val.txt.
  const std::string_view task = annotations.kind == LabelKind::masks ? "segmentation" : "main";
  std::vector<Path> lists = tree.files_ending({".txt"});
  std::erase_if(lists, [&](const Path& file) {
    const std::string folder = lower_name(file.parent_path());
    const bool is_in_place = folder == task || folder == "imagesets" ||
                             file.lexically_relative(tree.root()).parent_path().empty();
    return !is_in_place || !split_name(file.stem().string()).plain;
  });
  // The list of trainval holds that of val too, which must then go before it.
  std::ranges::stable_sort(lists, {}, [](const Path& file) {
    return std::pair(keyword(file.stem().string()) == "trainval",
                     split_name(file.stem().string()).split);
  });
  std::map<Path, Split> splits;
  for (const Path& list : lists) {
    for (const Path& picture : listed_in(tree, list))
      splits.emplace(picture, split_name(list.stem().string()).split);
  }
  if (splits.empty()) return;
  const bool lists_training =
      std::ranges::any_of(splits, [](auto& entry) { return entry.second == Split::train; });
  for (Annotation& one : annotations.all) {
    const auto found = splits.find(one.picture.lexically_normal());
    if (found != splits.end()) {
      one.split = found->second;
    } else if (lists_training && one.split == Split::none) {
      one.split = Split::unlabelled;
    }
  }
}

void keep_listed(Tree& tree, const Path& list, Annotations& annotations) {
  const std::set<Path> pictures = listed_in(tree, list);
  std::erase_if(annotations.all, [&](const Annotation& one) {
    return !pictures.contains(one.picture.lexically_normal());
  });
  for (Annotation& one : annotations.all) one.split = Split::none;
}

}  // namespace gradine::io::labels
