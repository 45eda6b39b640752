// Which pictures in a folder are examples, of which class, and which are for validation.
#include <gradine/io/images.h>

#include <algorithm>
#include <unordered_map>
#include <utility>

#include "io/images/splits.h"
#include "io/images/survey.h"
#include "io/text.h"

namespace gradine::io {
namespace {

using Images = std::vector<SurveyedImage>;

/// The pictures of one class in one split, which have no labels yet.
struct ClassFolder {
  Path path;
  Images images;
};
/// By name.
using Classes = std::map<std::string, ClassFolder>;

/// Notes all that lies beside the way from the root to the class folders.
void note_surroundings(const Splits& splits, Notes& notes) {
  std::map<Path, const Directory*> way;
  for (const Directory* at : {splits.train, splits.validation}) {
    for (; at != nullptr; at = at->parent()) way[at->path()] = at;
  }
  for (const auto& [path, folder] : way) {
    folder->note_others(notes);
    for (const Path& file : folder->pictures()) notes.add(Remark::loose_picture, file);
    if (folder == splits.train || folder == splits.validation) continue;
    for (const Directory& inner : folder->subfolders()) {
      if (way.contains(inner.path())) continue;
      notes.add(inner.count() > 0 ? Remark::unused_folder : Remark::empty_class, inner.path());
    }
  }
}

/// The names of a split's class folders, to look up those of another split.
class Spellings {
 public:
  explicit Spellings(const Directory* split) {
    if (split == nullptr) return;
    for (const Directory* branch : split->branches()) {
      names_[case_folded(branch->name())].insert(branch->name());
    }
  }

  /// The only name that equals `name` but for letter case, or else `name`.
  std::string of(const std::string& name) const {
    const auto found = names_.find(case_folded(name));
    return found != names_.end() && found->second.size() == 1 ? *found->second.begin() : name;
  }

 private:
  std::map<std::string, std::set<std::string>> names_;
};

Classes classes_in(const Directory* split, const Spellings& spellings, Notes& notes) {
  Classes classes;
  if (split == nullptr) return classes;
  for (const Directory& folder : split->subfolders()) {
    const std::string name = spellings.of(folder.name());
    if (name != folder.name()) notes.add(Remark::other_case, folder.path());
    ClassFolder& own = classes.try_emplace(name, ClassFolder{folder.path(), {}}).first->second;
    for (Path& file : folder.gather(notes)) own.images.push_back({std::move(file)});
  }
  return classes;
}

/// Decodes all pictures. Those that cannot be read go, and so does a class that is left with none.
void keep_readable(Classes& classes, const FolderOptions& options,
                   std::vector<SkippedImage>& skipped, Notes& notes) {
  std::vector<SurveyedImage*> all;
  for (auto& [name, own] : classes) {
    for (SurveyedImage& image : own.images) all.push_back(&image);
  }
  const std::vector<std::string> faults = try_each(all.size(), options, [&](std::size_t i) {
    all[i]->fingerprint = fingerprint_of(all[i]->file);
  });
  for (auto fault = faults.begin(); auto& [name, own] : classes) {
    for (SurveyedImage& image : std::exchange(own.images, {})) {
      fault->empty() ? own.images.push_back(std::move(image))
                     : skipped.push_back({std::move(image.file), *fault});
      ++fault;
    }
    if (own.images.empty()) notes.add(Remark::empty_class, own.path);
  }
  std::erase_if(classes, [](const auto& entry) { return entry.second.images.empty(); });
}

Images labelled(Classes classes, const std::vector<std::string>& names) {
  Images images;
  for (auto& [name, own] : classes) {
    const auto found = std::ranges::lower_bound(names, name);
    if (found == names.end() || *found != name) {
      fail(own.path, "holds the class '{}', of which there is no picture to train on", name);
    }
    for (SurveyedImage& image : own.images) {
      images.push_back({std::move(image.file), found - names.begin(), image.fingerprint});
    }
  }
  return images;
}

void note_conflicting_labels(const FolderSurvey& survey, Notes& notes) {
  std::unordered_map<std::uint64_t, std::int64_t> labels;
  for (const Images* images : {&survey.train, &survey.validation}) {
    for (const auto& [file, label, fingerprint] : *images) {
      if (labels.try_emplace(fingerprint, label).first->second == label) continue;
      notes.add(Remark::copy_in_other_class, file);
    }
  }
}

std::vector<LabelledImage> without_fingerprints(Images images) {
  std::vector<LabelledImage> result;
  for (SurveyedImage& image : images) result.push_back({std::move(image.file), image.label});
  return result;
}

[[noreturn]] void refuse_empty(const Path& folder, const std::vector<SkippedImage>& skipped,
                               const Notes& notes) {
  if (!skipped.empty()) fail(folder, "has no picture that can be read; {}", skipped[0].message);
  std::string message = "has no pictures in subfolders; expected one for each class, as in " +
                        (folder / "cats" / "1.jpg").string();
  for (const std::string& line : notes.lines()) message += "; " + line;
  fail(folder, "{}", message);
}

}  // namespace

FolderSurvey survey_image_folder(const Path& folder, const FolderOptions& options) {
  check_share(options);
  const Directory root(folder);
  Notes notes;
  Splits splits = find_splits(root, notes);
  const Spellings spellings(splits.train);
  if (splits.train == nullptr && !options.validation_only) {
    fail(folder, "has pictures to validate on, in {}, but no split such as train/ to train on",
         splits.validation->path().string());
  }
  if (splits.validation != nullptr && options.validation_only) splits.train = nullptr;
  note_surroundings(splits, notes);

  FolderSurvey survey;
  survey.has_validation_folder = splits.validation != nullptr;
  if (splits.train != nullptr) survey.train_folder = splits.train->path();
  if (splits.validation != nullptr) survey.validation_folder = splits.validation->path();
  Classes train = classes_in(splits.train, spellings, notes);
  Classes validation = classes_in(splits.validation, spellings, notes);
  keep_readable(train, options, survey.skipped, notes);
  keep_readable(validation, options, survey.skipped, notes);

  for (const auto& [name, own] : splits.train != nullptr ? train : validation) {
    survey.classes.push_back(name);
  }
  if (survey.classes.empty()) refuse_empty(folder, survey.skipped, notes);
  survey.train = labelled(std::move(train), survey.classes);
  survey.validation = labelled(std::move(validation), survey.classes);
  note_conflicting_labels(survey, notes);
  survey.has_validation_folder ? drop_copies_from_validation(survey, notes)
                               : hold_out(survey, options, [](const SurveyedImage& image) {
                                   return std::span(&image.label, 1);
                                 });
  survey.notes = notes.lines();
  return survey;
}

ImageFolder read_image_folder(const Path& folder, const FolderOptions& options) {
  FolderSurvey survey = survey_image_folder(folder, options);
  return {std::move(survey.classes), without_fingerprints(std::move(survey.train)),
          without_fingerprints(std::move(survey.validation)), std::move(survey.skipped)};
}

}  // namespace gradine::io
