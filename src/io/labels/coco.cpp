// COCO's JSON. It is read as a stream, since most of a large file is polygons that are of no use
// here.
#include <algorithm>
#include <nlohmann/json.hpp>
#include <utility>

#include "io/folder.h"
#include "io/labels/annotations.h"
#include "io/labels/text_file.h"

namespace gradine::io::labels {
namespace {

/// The members that matter, of an image, an annotation or a category. Ids are kept as text, since
/// tools write 7, 7.0 and "7".
struct CocoRecord {
  std::string id;
  std::string name;
  std::string image;
  std::string category;
  std::vector<double> box;
  double width = 0;
  double height = 0;
  bool is_crowd = false;
};

class CocoFile final : public nlohmann::json_sax<nlohmann::json> {
 public:
  explicit CocoFile(const Path& file) : file_(file) {}

  /// By the name of their list.
  std::map<std::string, std::vector<CocoRecord>> lists;

  bool null() override { return true; }
  bool boolean(bool value) override { return take(value ? "1" : "0"); }
  bool number_integer(number_integer_t value) override { return take(fmt::to_string(value)); }
  bool number_unsigned(number_unsigned_t value) override { return take(fmt::to_string(value)); }
  bool number_float(number_float_t value, const string_t& text) override {
    return depth_ == kInRecord ? take(fmt::to_string(value)) : take(text);
  }
  bool string(string_t& value) override { return take(value); }
  bool binary(binary_t& /*value*/) override { return true; }
  bool start_array(std::size_t /*size*/) override { return descend(); }
  bool start_object(std::size_t /*size*/) override {
    if (depth_ + 1 == kInRecord && list_ != nullptr) record_ = &list_->emplace_back();
    return descend();
  }
  bool end_array() override { return ascend(); }
  bool end_object() override { return ascend(); }

  bool key(string_t& name) override {
    if (depth_ <= kInRecord) member_ = keyword(name);
    if (depth_ > 1) return true;
    list_ = is_one_of(member_, {"images", "annotations", "categories"}) ? &lists[member_] : nullptr;
    return true;
  }

  bool parse_error(std::size_t /*position*/, const std::string& /*token*/,
                   const nlohmann::json::exception& error) override {
    const std::string_view cause = error.what();
    fail(file_, "is not valid JSON: {}", excerpt(cause.substr(cause.find(' ') + 1), 200));
  }

 private:
  /// Inside the file's object, a list, and a record.
  static constexpr int kInRecord = 3;
  static constexpr int kDeepest = 64;

  bool descend() {
    if (++depth_ > kDeepest) fail(file_, "nests deeper than the limit of {}", kDeepest);
    return true;
  }
  bool ascend() {
    if (--depth_ < kInRecord) record_ = nullptr;
    return true;
  }

  bool take(const std::string& value) {
    if (record_ == nullptr) return true;
    if (depth_ > kInRecord) {
      if (member_ != "bbox") return true;
      const std::optional<double> number = number_in(value);
      if (!number) fail(file_, "has '{}' in a bbox, expected a number", excerpt(value));
      record_->box.push_back(*number);
      return true;
    }
    if (member_ == "id") record_->id = trimmed(value);
    if (member_ == "name" || member_ == "filename") record_->name = value;
    if (member_ == "imageid") record_->image = trimmed(value);
    if (member_ == "categoryid") record_->category = trimmed(value);
    if (member_ == "width") record_->width = number_in(value).value_or(0);
    if (member_ == "height") record_->height = number_in(value).value_or(0);
    if (member_ == "iscrowd") record_->is_crowd = is_one_of(keyword(value), {"1", "true"});
    return true;
  }

  const Path& file_;
  int depth_ = 0;
  std::string member_;
  std::vector<CocoRecord>* list_ = nullptr;
  CocoRecord* record_ = nullptr;
};

using Ids = std::unordered_map<std::string, std::int64_t>;

Ids read_categories(std::vector<CocoRecord>& categories, const Path& file, Annotations& found) {
  std::ranges::stable_sort(categories, {},
                           [](const CocoRecord& one) { return number_in(one.id).value_or(0); });
  Ids labels;
  for (const CocoRecord& category : categories) {
    const std::int64_t label =
        found.label(category.name.empty() ? category.id : category.name, file);
    if (labels.try_emplace(category.id, label).first->second == label) continue;
    fail(file, "has two categories with the id '{}'", excerpt(category.id));
  }
  return labels;
}

/// Places in `found.all`, or -1 for a picture that is not there.
Ids read_images(const std::vector<CocoRecord>& images, const Path& file, Tree& tree,
                Annotations& found) {
  Ids places;
  for (const CocoRecord& image : images) {
    Annotation* const added = found.add(tree, image.name, file);
    if (!places.emplace(image.id, added != nullptr ? added - found.all.data() : -1).second) {
      fail(file, "has two images with the id '{}'", excerpt(image.id));
    }
    if (added == nullptr) continue;
    added->width = image.width;
    added->height = image.height;
  }
  return places;
}

void add_coco_file(CocoFile& coco, const Path& file, Tree& tree, Annotations& found) {
  Ids labels = read_categories(coco.lists["categories"], file, found);
  const bool has_names = !labels.empty();
  const Ids places = read_images(coco.lists["images"], file, tree, found);
  for (const CocoRecord& one : coco.lists["annotations"]) {
    const auto place = places.find(one.image);
    if (place == places.end()) {
      tree.notes().add(Remark::missing_picture, "the image with the id " + excerpt(one.image));
    }
    if (place == places.end() || place->second < 0) continue;
    if (!has_names && !one.category.empty()) labels[one.category] = found.label(one.category, file);
    if (!labels.contains(one.category)) {
      fail(file, "annotation '{}' has the category_id '{}', which is not among its categories",
           excerpt(one.id), excerpt(one.category));
    }
    if (one.box.size() != 4 && !one.box.empty()) {
      fail(file, "annotation '{}' has a bbox of {} numbers, expected x, y, width and height",
           excerpt(one.id), one.box.size());
    }
    const std::vector<double> box = one.box.empty() ? std::vector<double>(4) : one.box;
    found.all[place->second].objects.push_back(
        {{box[0], box[1], box[0] + box[2], box[1] + box[3]}, labels[one.category], one.is_crowd});
  }
}

/// Where files label different classes of one picture, they all count.
void join_classes(Annotations& found) {
  std::map<Path, std::set<std::int64_t>> classes;
  for (const Annotation& one : found.all) {
    for (const Object& object : one.objects) classes[one.source].insert(object.label);
  }
  std::map<std::pair<Path, Split>, std::size_t> places;
  for (Annotation& one : std::exchange(found.all, {})) {
    const auto [place, is_new] = places.try_emplace({one.picture, one.split}, found.all.size());
    const auto is_known = [&, first = place->second](std::int64_t label) {
      return classes[found.all[first].source].contains(label);
    };
    if (is_new || std::ranges::any_of(classes[one.source], is_known)) {
      found.all.push_back(std::move(one));
    } else {
      std::ranges::copy(one.objects, std::back_inserter(found.all[place->second].objects));
    }
  }
}

}  // namespace

std::optional<Annotations> read_coco(Tree& tree, const std::vector<Path>& files) {
  Annotations found{.format = "COCO"};
  bool has_any = false;
  const auto is_instances = [](const Path& file) {
    return lower_name(file).starts_with("instances");
  };
  const bool has_instances = std::ranges::any_of(files, is_instances);
  for (const Path& file : files) {
    // Beside its boxes, COCO has files of captions and of people's key points.
    const std::string name = lower_name(file);
    if (has_instances && (name.starts_with("captions") || name.starts_with("person_key"))) continue;
    const std::string text = read_text(file, kLargestCoco);
    const auto mentions = [&](std::string_view word) {
      return !std::ranges::search(text, word, [](char a, char b) {
                return (a | ' ') == b;
              }).empty();
    };
    if (!mentions("\"bbox\"") || !(mentions("\"images\"") || mentions("\"annotations\""))) continue;
    working_on(file, [&] {
      CocoFile coco(file);
      nlohmann::json::sax_parse(trimmed(text), &coco, nlohmann::json::input_format_t::json,
                                /*strict=*/true, /*ignore_comments=*/true);
      if (!coco.lists.contains("images") || !coco.lists.contains("annotations")) return;
      add_coco_file(coco, file, tree, found);
      has_any = true;
    });
  }
  if (!has_any) return {};
  join_classes(found);
  found.drop_unused_classes(tree.notes());
  return found;
}

}  // namespace gradine::io::labels
