// What label files say, in one form for all formats, before any picture is decoded.
#pragma once

#include <gradine/io/labels.h>

#include "io/labels/class_list.h"
#include "io/labels/tree.h"

namespace gradine::io::labels {

struct Annotation {
  Path picture;
  /// The label file, or the mask.
  Path source;
  Split split = Split::none;
  std::vector<std::int64_t> labels{};
  /// Their corners may be in any order, and anywhere.
  std::vector<Object> objects{};
  /// The boxes go from 0 to 1, and are not in pixels.
  bool is_relative = false;
  /// The size that the label file gives the picture, or 0.
  double width = 0;
  double height = 0;
};

struct Annotations {
  /// The number of the class of this name, which is added if it is new. Throws past the limit.
  std::int64_t label(std::string_view name, const Path& source);
  /// For formats that list no classes: joins names that differ only in letter case, and sorts them.
  void sort_classes(Notes& notes);
  void drop_unused_classes(Notes& notes);
  /// Starts the annotation of the picture that a label file names. Null if there is no such picture
  /// or several, which is noted.
  Annotation* add(Tree& tree, std::string_view name, const Path& source, Split split = Split::none);
  /// Notes the tree's pictures that have no annotation.
  void note_unlabelled(Tree& tree) const;

  LabelKind kind = LabelKind::boxes;
  std::string format;
  std::vector<std::string> classes{};
  std::vector<Annotation> all{};
  std::vector<SkippedImage> skipped{};
  bool is_multi_label = false;
  /// A data.yaml has said which picture is in which split.
  bool has_stated_splits = false;
  /// The list of classes that came with masks.
  ClassList legend{};
  std::unordered_map<std::string, std::int64_t> numbers{};
};

/// From x and y of each of one or more points. A last number without its y is passed over.
Box box_around(std::span<const double> points);

// The readers. Each gives nothing unless it finds its format, and throws `FileError` for a file of
// that format that makes no sense.

std::optional<Annotations> read_coco(Tree& tree, const std::vector<Path>& files);
/// Pascal VOC, and the one XML file that CVAT writes for all pictures.
std::optional<Annotations> read_xml(Tree& tree, const std::vector<Path>& files);
/// `yaml` may be empty.
std::optional<Annotations> read_yolo(Tree& tree, const Path& yaml);
/// `wanted` picks the tables of classes or those of boxes, where there are both.
std::optional<Annotations> read_tables(Tree& tree, const std::vector<Path>& files,
                                       const LabelOptions& wanted);
/// With `insists`, it throws for images/ and masks/ whose files do not go together.
std::optional<Annotations> find_masks(Tree& tree, bool insists);

/// The first YAML file that names classes, or an empty path.
Path find_yolo_yaml(Tree& tree);

/// Gives pictures the splits of lists such as Pascal VOC's ImageSets/Main/val.txt, if there are
/// any.
void split_by_lists(Tree& tree, Annotations& annotations);
/// Keeps the pictures that a text file lists, as one split.
void keep_listed(Tree& tree, const Path& list, Annotations& annotations);

/// Decodes the pictures of the splits in use, and checks the labels against them.
LabelledSet survey_annotations(const Path& data, const Annotations& annotations, Split only,
                               const FolderOptions& options, Notes notes);

}  // namespace gradine::io::labels
