#include "io/labels/annotations.h"

#include <algorithm>
#include <numeric>

#include "io/labels/text_file.h"
#include "io/text.h"

namespace gradine::io::labels {
namespace {

void for_each_label(Annotations& annotations, const auto& visit) {
  for (Annotation& one : annotations.all) {
    std::ranges::for_each(one.labels, visit);
    for (Object& object : one.objects) visit(object.label);
  }
}

std::vector<std::int64_t> uses_of(Annotations& annotations) {
  std::vector<std::int64_t> uses(annotations.classes.size());
  for_each_label(annotations, [&](std::int64_t label) { ++uses[label]; });
  return uses;
}

/// `names` has the new name of each class, and `order` the new classes.
void rename(Annotations& annotations, const std::vector<std::string>& names,
            std::vector<std::string> order) {
  annotations.numbers.clear();
  for (std::int64_t i = 0; const std::string& name : order) annotations.numbers[name] = i++;
  for_each_label(annotations,
                 [&](std::int64_t& label) { label = annotations.numbers.at(names[label]); });
  annotations.classes = std::move(order);
}

}  // namespace

Box box_around(std::span<const double> points) {
  Box box{points[0], points[1], points[0], points[1]};
  for (std::size_t i = 2; i + 1 < points.size(); i += 2) {
    box = {std::min(box.x1, points[i]), std::min(box.y1, points[i + 1]),
           std::max(box.x2, points[i]), std::max(box.y2, points[i + 1])};
  }
  return box;
}

std::int64_t Annotations::label(std::string_view name, const Path& source) {
  const auto [entry, is_new] = numbers.try_emplace(class_name(name), classes.size());
  if (is_new) classes.push_back(entry->first);
  if (classes.size() <= kMostClasses) return entry->second;
  fail(source, "has more classes than the limit of {}", kMostClasses);
}

void Annotations::sort_classes(Notes& notes) {
  const std::vector<std::int64_t> uses = uses_of(*this);
  // "a" and "A" are two classes of letters.
  const auto key = [&](std::size_t i) {
    return as_ascii(classes[i]).size() > 1 ? case_folded(classes[i]) : classes[i];
  };
  std::unordered_map<std::string, std::size_t> commonest;
  for (std::size_t i = 0; i < classes.size(); ++i) {
    std::size_t& best = commonest.try_emplace(key(i), i).first->second;
    if (uses[i] > uses[best]) best = i;
  }
  std::vector<std::string> names;
  std::vector<std::string> joined;
  for (std::size_t i = 0; i < classes.size(); ++i) {
    names.push_back(classes[commonest[key(i)]]);
    if (names[i] != classes[i]) joined.push_back(fmt::format("{} as {}", classes[i], names[i]));
  }
  if (!joined.empty()) notes.add("read classes in another letter case: " + first_few(joined));
  const std::set<std::string> sorted(names.begin(), names.end());
  rename(*this, names, {sorted.begin(), sorted.end()});
}

void Annotations::drop_unused_classes(Notes& notes) {
  const std::vector<std::int64_t> uses = uses_of(*this);
  std::vector<std::string> used;
  std::vector<std::string> unused;
  for (std::size_t i = 0; i < classes.size(); ++i)
    (uses[i] > 0 ? used : unused).push_back(classes[i]);
  if (!unused.empty()) notes.add("left out the classes that no box has: " + first_few(unused));
  rename(*this, classes, std::move(used));
}

Annotation* Annotations::add(Tree& tree, std::string_view name, const Path& source, Split split) {
  const std::vector<Path> found = tree.find(name, source, split);
  if (found.size() == 1) {
    if (split == Split::none) split = tree.split_of_labels(source);
    // A folder such as "test_tube" is a class.
    if (const SplitName folder = tree.split_of(found[0]); split == Split::none && folder.plain)
      split = folder.split;
    return &all.emplace_back(found[0], source, split);
  }
  if (found.empty()) {
    tree.notes().add(Remark::missing_picture, excerpt(name));
  } else {
    skipped.push_back(
        {found[0], about(source, fmt::format("'{}' may be {} or {}; give its folder", excerpt(name),
                                             found[0].string(), found[1].string()))});
  }
  return nullptr;
}

void Annotations::note_unlabelled(Tree& tree) const {
  std::set<Path> known;
  for (const Annotation& one : all) known.insert(one.picture.lexically_normal());
  for (const SkippedImage& one : skipped) known.insert(one.file.lexically_normal());
  for (const Path& file : tree.photographs()) {
    if (!known.contains(file.lexically_normal()))
      tree.notes().add(Remark::unlabelled_picture, file);
  }
}

}  // namespace gradine::io::labels
