// A set in YOLO's layout: its pictures, and the data.yaml that names the classes and the splits.
#include <yaml-cpp/yaml.h>

#include <algorithm>
#include <ranges>

#include "io/folder.h"
#include "io/labels/annotations.h"
#include "io/labels/text_file.h"
#include "io/labels/yolo_objects.h"
#include "io/text.h"

namespace gradine::io::labels {
namespace {

constexpr std::uint64_t kLargestYaml = 1 << 22;

/// What a data.yaml says.
struct YoloConfig {
  ClassList list;
  std::string base;
  /// Each is a folder of pictures, or a text file that lists them.
  std::vector<std::pair<Split, std::string>> places;
  bool has_key_points = false;
};

/// As it is written, so that `no` and `007` stay names.
std::string scalar_of(const YAML::Node& node) { return node.IsNull() ? "null" : node.Scalar(); }

ClassList names_in(const YAML::Node& names, const Path& file) {
  ClassList list{file, {}, names.IsMap()};
  for (const auto& entry : names) {
    const std::optional<std::int64_t> number =
        names.IsMap() ? index_in(scalar_of(entry.first)) : std::ssize(list.entries);
    if (!number)
      fail(file, "names has the key '{}', expected a number", excerpt(scalar_of(entry.first)));
    list.entries.push_back({scalar_of(names.IsMap() ? entry.second : YAML::Node(entry)), *number});
  }
  if (names.IsScalar()) {
    for (const std::string_view name : parts_of(names.Scalar(), ","))
      list.entries.push_back({std::string(name), std::ssize(list.entries)});
  }
  std::ranges::stable_sort(list.entries, {}, &ClassList::Entry::number);
  return list;
}

YoloConfig read_config(const Path& file) try {
  YoloConfig config;
  std::string text = with_plain_blanks(read_text(file, kLargestYaml));
  // The parser knows no line that ends with a carriage return alone.
  if (text.find('\n') == std::string::npos) std::ranges::replace(text, '\r', '\n');
  const YAML::Node root = YAML::Load(text.substr(0, text.find('\x1a')));
  if (!root.IsMap()) fail(file, "has no keys, expected those of YOLO's data.yaml, such as names");
  for (const auto& entry : root) {
    const std::string key = keyword(scalar_of(entry.first));
    const YAML::Node value = entry.second;
    if (key == "names") config.list = names_in(value, file);
    if (key == "path" && value.IsScalar()) config.base = value.Scalar();
    if (key == "kptshape") config.has_key_points = true;
    const SplitName name = split_name(key);
    if (!name.plain || value.IsMap()) continue;
    if (value.IsScalar()) config.places.emplace_back(name.split, value.Scalar());
    for (const YAML::Node& one : value) config.places.emplace_back(name.split, one.Scalar());
  }
  return config;
} catch (const YAML::Exception& error) {
  fail(file, "is not valid YAML: {} on line {}", excerpt(error.msg), error.mark.line + 1);
}

/// Where a split lies. Files may name the folders of the machine that they came from, and then the
/// longest end of the path that exists beside the file counts.
Path resolve(const Path& yaml, std::string base, std::string place) {
  for (std::string* const path : {&base, &place}) std::ranges::replace(*path, '\\', '/');
  const Path written = (Path(base) / trimmed(place)).lexically_normal();
  const std::vector<Path> parts(written.begin(), written.end());
  std::error_code ignored;
  Path as_written = (yaml.parent_path() / written).lexically_normal();
  if (!exists(as_written, ignored)) as_written.clear();
  // Roboflow's "../train/images" is beside the file, whatever lies above it.
  const bool is_roboflows =
      parts.size() == 3 && parts[0] == ".." && split_name(parts[1].string()).plain;
  if (!as_written.empty() && !is_roboflows) return as_written;
  for (std::size_t first = 0; first < parts.size() && parts.size() < 100; ++first) {
    if (parts[first] == ".." || parts[first].is_absolute() || parts[first].empty()) continue;
    Path path = yaml.parent_path();
    for (const Path& part : parts | std::views::drop(first)) path /= part;
    // Alone, "images" would be the folder of all splits.
    const bool is_whole = first + 1 < parts.size() || first == 0 || !is_picture_folder(path);
    if (is_whole && exists(path, ignored)) return path;
  }
  return as_written;
}

/// Ultralytics' rule: an images/ in the path becomes labels/, the last first. Or else it is beside
/// the picture.
Path label_file_of(const Path& picture) {
  std::vector<Path> places{picture};
  Path above;
  for (const Path& part : picture.parent_path()) {
    for (const char* const twin : {"Labels", "labels"}) {
      if (is_picture_folder(part))
        places.push_back(above / twin / picture.lexically_relative(above / part));
    }
    above /= part;
  }
  for (Path& file : places | std::views::reverse) {
    for (const char* const ending : {".txt", ".TXT"}) {
      if (std::error_code ignored; exists(file.replace_extension(ending), ignored)) return file;
    }
  }
  return {};
}

std::vector<Annotation> pictures_of(Tree& tree, const Path& yaml, const YoloConfig& config) {
  Annotations found;
  for (const auto& [split, place] : config.places) {
    const std::size_t before = found.all.size();
    const Path path = resolve(yaml, config.base, place);
    if (std::error_code ignored; is_directory(path, ignored)) {
      if (equivalent(path, "/", ignored))
        fail(yaml, "has the split '{}', which is the whole file system", excerpt(place));
      for (const Path& picture : without_results(list_images(path)))
        found.all.push_back({picture, {}});
    } else if (!path.empty()) {
      const std::string text = read_text(path, kLargestTable);
      for (const std::string_view line : lines_of(text)) found.add(tree, line, path);
    } else if (split == Split::train) {
      tree.notes().add(about(yaml, fmt::format("'{}' is not there, so the folders' names give the "
                                               "splits",
                                               excerpt(place))));
      return {};
    } else {
      tree.notes().add(
          about(yaml, fmt::format("left out '{}', which is not there", excerpt(place))));
    }
    for (Annotation& one : found.all | std::views::drop(before)) {
      one.split = split;
      one.source = label_file_of(one.picture);
    }
  }
  return std::move(found.all);
}

/// Without a list of the splits, those of all folders in which any picture has a file.
std::vector<Annotation> pictures_in(Tree& tree) {
  const std::vector<Path> pictures = tree.photographs();
  const std::vector<Path> pairs = pair_up(tree, pictures, tree.files_ending({".txt"}));
  std::set<Path> folders;
  for (std::size_t i = 0; i < pairs.size(); ++i) {
    if (!pairs[i].empty()) folders.insert(pictures[i].parent_path());
  }
  std::vector<Annotation> all;
  for (std::size_t i = 0; i < pairs.size(); ++i) {
    if (folders.contains(pictures[i].parent_path()))
      all.push_back({pictures[i], pairs[i], tree.split_of(pictures[i]).split});
  }
  return all;
}

/// Whether the lines that were read as polygons are boxes with key points. Notes what is assumed.
bool takes_key_points(Tree& tree, const YoloConfig& config, const LongLines& lines) {
  if (config.has_key_points) return true;
  if (lines.are_key_points())
    tree.notes().add("the numbers that follow each box are taken for key points, and passed over");
  if (lines.are_ambiguous()) {
    tree.notes().add(
        "the lines of more than five numbers are taken for polygons; if they are boxes with key "
        "points, add kpt_shape to data.yaml");
  }
  return lines.are_key_points();
}

/// Turns the files' numbers into places among the classes.
void name_classes(const ClassList& list, Annotations& found) {
  std::map<std::int64_t, std::int64_t> labels;
  for (const ClassList::Entry& entry : list.entries)
    labels[entry.number] = found.label(entry.name, list.file);
  if (list.entries.empty()) {
    for (const Annotation& one : found.all) {
      for (const Object& object : one.objects) labels[object.label];
    }
    for (auto& [number, label] : labels)
      label = found.label(std::to_string(number), found.all[0].source);
  }
  for (Annotation& one : found.all) {
    for (Object& object : one.objects) {
      if (!labels.contains(object.label)) {
        fail(one.source, "has the class {}, but {} names only {} classes, from {} to {}",
             object.label, list.file.string(), labels.size(), labels.begin()->first,
             labels.rbegin()->first);
      }
      object.label = labels[object.label];
    }
  }
}

}  // namespace

Path find_yolo_yaml(Tree& tree) {
  std::vector<Path> files = tree.files_ending({".yaml", ".yml"});
  const auto is_usual = [](const Path& file) {
    return is_one_of(keyword(file.stem().string()), {"data", "dataset"});
  };
  std::ranges::stable_sort(files, {}, [&](const Path& file) {
    return std::pair(std::distance(file.begin(), file.end()), !is_usual(file));
  });
  std::erase_if(files, [&](const Path& file) {
    std::error_code ignored;
    return (file_size(file, ignored) > kLargestYaml && !is_usual(file)) ||
           case_folded(read_text(file, kLargestYaml)).find("names") == std::string::npos;
  });
  if (files.size() > 1)
    tree.notes().add(
        about(files[0], fmt::format("is taken, and not {}; to choose, give the file as --data",
                                    files[1].string())));
  return files.empty() ? Path() : files[0];
}

std::optional<Annotations> read_yolo(Tree& tree, const Path& yaml) {
  YoloConfig config = yaml.empty() ? YoloConfig() : read_config(yaml);
  std::vector<Annotation> pictures = pictures_of(tree, yaml, config);
  const auto has_file = [](const Annotation& one) { return !one.source.empty(); };
  const bool has_stated_splits = std::ranges::any_of(pictures, has_file);
  if (!has_stated_splits) pictures = pictures_in(tree);

  // A picture without a file shows no objects, unless none of its split has one.
  std::set<Split> labelled;
  for (const Annotation& one : pictures | std::views::filter(has_file)) labelled.insert(one.split);
  Annotations found{.format = "YOLO", .has_stated_splits = has_stated_splits};
  LongLines long_lines;
  bool has_objects = false;
  // Text beside a picture may as well be its caption.
  bool is_meant = false;
  for (Annotation& one : pictures) {
    if (!labelled.contains(one.split)) continue;
    try {
      if (has_file(one))
        one.objects = read_yolo_objects(one.source, config.has_key_points, long_lines);
      has_objects = has_objects || !one.objects.empty();
      one.is_relative = true;
      found.all.push_back(std::move(one));
    } catch (const FileError& error) {
      found.skipped.push_back({one.picture, error.what()});
      is_meant = is_meant || !config.list.entries.empty() || tree.is_named_as_labels(one.source);
    }
  }
  if (!has_objects && !is_meant) return {};
  const bool has_stated_key_points = config.has_key_points;
  if (config.list.entries.empty()) config.list = find_class_list(tree);
  // The folder may be one split of a set.
  const Path above = tree.root() / "../data.yaml";
  if (std::error_code ignored; config.list.entries.empty() && is_regular_file(above, ignored)) {
    config = read_config(above);
    tree.notes().add(about(above, "names the classes"));
  }
  if (!has_stated_key_points && takes_key_points(tree, config, long_lines)) {
    for (Annotation& one : found.all | std::views::filter(has_file))
      one.objects = read_yolo_objects(one.source, true, long_lines);
  }
  name_classes(config.list, found);
  return found;
}

}  // namespace gradine::io::labels
