// Which of the formats a folder or a file is in.
#include <algorithm>

#include "io/folder.h"
#include "io/images/splits.h"
#include "io/labels/annotations.h"
#include "io/labels/text_file.h"

namespace gradine::io {
namespace labels {
namespace {

bool is_wanted(const LabelOptions& options, LabelKind kind) {
  return options.kind.value_or(kind) == kind;
}

/// Whether its pictures are sorted into folders whose names may be classes.
bool has_class_folders(const Path& folder) try {
  const Directory root(folder);
  Notes ignored;
  const Splits splits = find_splits(root, ignored);
  const auto may_be_class = [](const Directory* one) {
    return !is_picture_folder(one->path()) && !is_label_folder(one->path()) &&
           !names_a_batch(one->name()) && split_name(one->name()).split == Split::none;
  };
  return std::ranges::count_if(
             (splits.train != nullptr ? splits.train : splits.validation)->branches(),
             may_be_class) >= 2;
} catch (const FileError&) {
  return false;
}

/// A file for each picture counts only if such files have a folder of their own, or `anywhere`.
std::optional<Annotations> find_boxes(Tree& tree, bool anywhere) {
  if (auto found = read_coco(tree, tree.files_ending({".json"}))) return found;
  if (const Path yaml = find_yolo_yaml(tree); !yaml.empty()) {
    if (auto found = read_yolo(tree, yaml)) return found;
  }
  std::set<Path> with_pictures;
  for (const Path& picture : tree.pictures()) with_pictures.insert(picture.parent_path());
  const auto is_apart = [&](const Path& file) {
    return !with_pictures.contains(file.parent_path()) &&
           std::ranges::any_of(tree.below_root(file).parent_path(), is_label_folder);
  };
  if (!anywhere && std::ranges::none_of(tree.files_ending({".xml", ".txt"}), is_apart)) return {};
  if (auto found = read_xml(tree, tree.files_ending({".xml"}))) return found;
  return read_yolo(tree, {});
}

/// Nothing for classes in folders.
std::optional<Annotations> annotations_in_folder(Tree& tree, const LabelOptions& options) {
  const bool is_sorted = is_wanted(options, LabelKind::classes) && has_class_folders(tree.root());
  std::optional<Annotations> found;
  if (is_wanted(options, LabelKind::boxes)) found = find_boxes(tree, !is_sorted);
  if (found && !options.kind && tree.photographs().size() < tree.pictures().size()) {
    // CVAT writes an XML file without objects beside each mask.
    const auto is_empty = [](const Annotation& one) { return one.objects.empty(); };
    std::ranges::all_of(found->all, is_empty)
        ? found.reset()
        : tree.notes().add("there seem to be masks too; to use them, give --task segment");
  }
  if (!found && is_wanted(options, LabelKind::masks)) found = find_masks(tree, true);
  if (!found && options.kind != LabelKind::masks && (!is_sorted || !options.column.empty())) {
    found = read_tables(tree, tree.files_ending({".csv", ".tsv"}), options);
  }
  if (!found) return {};
  if (found->kind != LabelKind::masks) found->note_unlabelled(tree);
  if (!found->has_stated_splits) split_by_lists(tree, *found);
  return found;
}

/// The folder that holds a label file's pictures: annotations/train.json goes with all of its
/// parent.
Path root_of(const Path& file) {
  Path folder = file.parent_path().lexically_normal();
  const auto name = [&] {
    return keyword(absolute(folder / ".").lexically_normal().parent_path().filename().string());
  };
  for (int level = 0; level < 2; ++level) {
    if (!is_label_folder(name()) &&
        !is_one_of(name(), {"imagesets", "main", "segmentation", "splits", "meta", "metadata"}))
      break;
    folder = (folder / "..").lexically_normal();
  }
  return folder.empty() ? "." : folder;
}

Annotations annotations_in_file(Tree& tree, const Path& file, const LabelOptions& options) {
  const std::string ending = ending_of(file);
  std::optional<Annotations> found;
  if (ending == ".json") {
    found = read_coco(tree, {file});
  } else if (ending == ".xml") {
    found = read_xml(tree, {file});
  } else if (ending == ".yaml" || ending == ".yml") {
    found = read_yolo(tree, file);
  } else {
    found = read_tables(tree, {file}, options);
  }
  if (!found && ending == ".txt") {
    LabelOptions listed = options;
    if (!listed.kind && lower_name(file.parent_path()) == "segmentation")
      listed.kind = LabelKind::masks;
    found = annotations_in_folder(tree, listed);
    if (found) keep_listed(tree, file, *found);
  }
  if (found) return std::move(*found);
  fail(file,
       "has no labels for pictures below {}; expected COCO's JSON, YOLO's YAML, CVAT's XML, a CSV "
       "file with columns of pictures and labels, or a list of labelled pictures",
       tree.root().string());
}

Split wanted_split(const std::string& name) {
  const SplitName split = split_name(name);
  if (name.empty() || (split.plain && split.split != Split::unlabelled)) return split.split;
  throw InvalidArgument(
      fmt::format("the split is '{}', expected train, val or test", excerpt(name)));
}

/// The folder of this split, at most three below the root.
Path folder_of_split(const Directory& root, Split split) {
  const Directory* at = &root;
  for (int level = 0; level < 3 && !at->branches().empty(); ++level, at = at->branches()[0]) {
    for (const Directory* branch : at->branches()) {
      if (split_name(branch->name()).split == split) return branch->path();
    }
  }
  fail(root.path(), "has no folder of that split");
}

/// Takes out the masks that lie among a class's pictures. A class that has nothing else stays.
void drop_masks(const std::set<Path>& masks, LabelledSet& set) {
  const auto is_mask = [&](const LabelledPicture& picture) { return masks.contains(picture.file); };
  std::set<std::int64_t> with_photographs;
  for (const auto* const pictures : {&set.train, &set.validation}) {
    for (const LabelledPicture& picture : *pictures) {
      if (!is_mask(picture)) with_photographs.insert(picture.labels[0]);
    }
  }
  Notes notes;
  for (auto* const pictures : {&set.train, &set.validation}) {
    std::erase_if(*pictures, [&](const LabelledPicture& picture) {
      const bool goes = is_mask(picture) && with_photographs.contains(picture.labels[0]);
      if (goes) notes.add(Remark::mask_of_picture, picture.file);
      return goes;
    });
  }
  std::ranges::copy(notes.lines(), std::back_inserter(set.notes));
}

LabelledSet survey_class_folders(const Path& folder, Split only, FolderOptions options) {
  if (only != Split::none) options.validation_share = 0;
  FolderSurvey survey = survey_image_folder(
      only == Split::none ? folder : folder_of_split(Directory(folder), only), options);
  LabelledSet set;
  set.format = "folders";
  set.classes = std::move(survey.classes);
  for (SurveyedImage& image : survey.train) {
    (only == Split::none ? set.train : set.validation)
        .push_back({std::move(image.file), image.fingerprint, {image.label}});
  }
  for (SurveyedImage& image : survey.validation)
    set.validation.push_back({std::move(image.file), image.fingerprint, {image.label}});
  set.validation_split = survey.validation_folder.string();
  set.train_folder = std::move(survey.train_folder);
  set.skipped = std::move(survey.skipped);
  set.notes = std::move(survey.notes);
  return set;
}

}  // namespace
}  // namespace labels

struct LabelFiles::State {
  Path data;
  Split only = Split::none;
  /// None for classes in folders.
  std::optional<labels::Annotations> annotations;
  Notes notes;
  /// Those among the class folders.
  std::set<Path> masks;
};

LabelFiles::LabelFiles(const Path& data, const LabelOptions& options) {
  const auto state = std::make_shared<State>();
  state->data = data;
  state->only = labels::wanted_split(options.split);
  if (std::error_code ignored; is_regular_file(data, ignored)) {
    labels::Tree tree(labels::root_of(data), state->notes);
    state->annotations = labels::annotations_in_file(tree, data, options);
  } else {
    labels::Tree tree(data, state->notes);
    state->annotations = labels::annotations_in_folder(tree, options);
    if (const auto found = state->annotations || options.kind != LabelKind::classes
                               ? std::nullopt
                               : labels::find_masks(tree, false)) {
      for (const labels::Annotation& one : found->all) state->masks.insert(one.source);
    }
  }
  state_ = state;
  if (labels::is_wanted(options, kind())) return;
  fail(data, "has no {}",
       std::array{"classes: expected a folder for each, or a CSV file",
                  "boxes: expected COCO's JSON, YOLO's text files or Pascal VOC's XML",
                  "masks: expected images/ beside masks/ or labels/, with files of the same names"}
           .at(static_cast<std::size_t>(*options.kind)));
}

LabelKind LabelFiles::kind() const {
  return state_->annotations ? state_->annotations->kind : LabelKind::classes;
}

LabelledSet LabelFiles::survey(const FolderOptions& options) const {
  const auto& [data, only, annotations, notes, masks] = *state_;
  if (annotations) return labels::survey_annotations(data, *annotations, only, options, notes);
  LabelledSet set = labels::survey_class_folders(data, only, options);
  labels::drop_masks(masks, set);
  return set;
}

}  // namespace gradine::io
