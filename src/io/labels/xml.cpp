// Pascal VOC's file for each picture, and CVAT's for all of them.
#include <algorithm>
#include <cmath>
#include <numbers>
#include <pugixml.hpp>

#include "io/labels/annotations.h"
#include "io/labels/text_file.h"

namespace gradine::io::labels {
namespace {

using Node = pugi::xml_node;

bool is_named(Node node, std::string_view name) {
  const std::string_view own = node.name();
  // Without the prefix of a namespace.
  return keyword(own.substr(own.find(':') + 1)) == name;
}

Node child_of(Node node, std::string_view name) {
  return node.find_child([&](Node child) { return is_named(child, name); });
}

/// That of a child, or else of an attribute.
std::string text_of(Node node, const char* name) {
  const Node child = child_of(node, name);
  std::string text = child.empty() ? node.attribute(name).value() : "";
  for (const Node part : child) text += part.value();
  return std::string(trimmed(text));
}

Box box_of(Node node, const std::array<const char*, 4>& names, const Path& file) {
  const auto number = [&](const char* name) {
    if (const std::optional<double> value = number_in(text_of(node, name))) return *value;
    fail(file, "has a box whose {} is '{}', expected a number", name, excerpt(text_of(node, name)));
  };
  return {number(names[0]), number(names[1]), number(names[2]), number(names[3])};
}

void read_size(Node node, Annotation& annotation) {
  annotation.width = number_in(text_of(node, "width")).value_or(0);
  annotation.height = number_in(text_of(node, "height")).value_or(0);
}

void read_voc(Node root, Annotation& annotation, Annotations& found) {
  const Path& file = annotation.source;
  read_size(child_of(root, "size"), annotation);
  for (const Node object : root) {
    if (!is_named(object, "object")) continue;
    const std::string name = text_of(object, "name");
    if (name.empty()) fail(file, "has an object without a name");
    const Box box = box_of(child_of(object, "bndbox"), {"xmin", "ymin", "xmax", "ymax"}, file);
    annotation.objects.push_back({box, found.label(name, file)});
  }
}

/// The box around one that is turned by so many degrees about its centre.
Box around_turned(const Box& box, double degrees) {
  const double cosine = std::abs(std::cos(degrees * std::numbers::pi / 180));
  const double sine = std::abs(std::sin(degrees * std::numbers::pi / 180));
  const double width = box.x2 - box.x1;
  const double height = box.y2 - box.y1;
  const double wider = (width * cosine + height * sine - width) / 2;
  const double taller = (width * sine + height * cosine - height) / 2;
  return {box.x1 - wider, box.y1 - taller, box.x2 + wider, box.y2 + taller};
}

std::optional<Box> cvat_box(Node shape, const Path& file) {
  if (is_named(shape, "box")) {
    return around_turned(box_of(shape, {"xtl", "ytl", "xbr", "ybr"}, file),
                         number_in(text_of(shape, "rotation")).value_or(0));
  }
  const std::string points = text_of(shape, "points");
  const std::optional<std::vector<double>> corners = numbers_in(parts_of(points, ",;"));
  if (!is_named(shape, "polygon") || !corners || corners->size() < 2) return {};
  return box_around(*corners);
}

void read_cvat(Node root, const Path& file, Tree& tree, Annotations& found) {
  for (const Node image : root.children("image")) {
    Annotation* const added =
        found.add(tree, text_of(image, "name"), file, split_name(text_of(image, "subset")).split);
    if (added == nullptr) continue;
    read_size(image, *added);
    for (const Node shape : image) {
      if (const std::optional<Box> box = cvat_box(shape, file)) {
        added->objects.push_back({*box, found.label(text_of(shape, "label"), file)});
      } else if (!is_named(shape, "tag")) {
        tree.notes().add(Remark::other_shape, added->picture);
      }
    }
  }
}

void parse_xml(const Path& file, pugi::xml_document& document) {
  const std::string text = read_text(file, kLargestTable);
  const pugi::xml_parse_result result =
      document.load_buffer(text.data(), text.size(), pugi::parse_default, pugi::encoding_utf8);
  if (result) return;
  const auto before = std::string_view(text).substr(0, result.offset);
  fail(file, "is not valid XML: {} on line {}", result.description(),
       std::ranges::count(before, '\n') + 1);
}

}  // namespace

std::optional<Annotations> read_xml(Tree& tree, const std::vector<Path>& files) {
  if (files.empty()) return {};
  std::map<Path, Path> picture_of;
  const std::vector<Path> pictures = tree.photographs();
  const std::vector<Path> pairs = pair_up(tree, pictures, files);
  for (std::size_t i = 0; i < pairs.size(); ++i) picture_of.emplace(pairs[i], pictures[i]);

  Annotations found;
  std::exception_ptr failure;
  for (const Path& file : files) {
    const std::size_t before = found.all.size();
    // The file's own name goes first: the one inside it is often that before a renaming.
    const Path picture = picture_of.contains(file) ? picture_of[file] : Path();
    try {
      pugi::xml_document document;
      parse_xml(file, document);
      const Node root = document.document_element();
      if (is_named(root, "annotations") && !root.child("image").empty()) {
        found.format = "CVAT";
        read_cvat(root, file, tree, found);
      } else if (is_named(root, "annotation")) {
        found.format = "Pascal VOC";
        const std::string name = text_of(root, "filename");
        Annotation* const added =
            picture.empty() ? found.add(tree, name.empty() ? file.stem().string() : name, file)
                            : &found.all.emplace_back(picture, file, tree.split_of(picture).split);
        if (added != nullptr) read_voc(root, *added, found);
      }
    } catch (const FileError& error) {
      if (files.size() == 1 && !found.format.empty()) throw;
      if (!failure && tree.is_named_as_labels(file)) failure = std::current_exception();
      found.all.resize(before);
      found.skipped.push_back({picture, error.what()});
    }
  }
  if (found.format.empty() && failure) std::rethrow_exception(failure);
  // Other programs' files, such as those that describe a photograph, may be there too.
  if (found.format.empty()) return {};
  found.sort_classes(tree.notes());
  return found;
}

}  // namespace gradine::io::labels
