#include "io/images/splits.h"

#include <algorithm>
#include <tuple>

#include "io/images/folder_names.h"
#include "io/text.h"

namespace gradine::io {
namespace {

/// Training, validation, test and unlabelled pictures.
constexpr std::size_t kMostSplits = 4;

/// Whether its pictures lie in subfolders rather than directly in it.
bool is_nested(const Directory& folder) { return folder.count() > 2 * folder.pictures().size(); }

/// Whether its subfolders could be classes or splits: two or more, and not years or the like.
bool branches_out(const Directory& folder) {
  const std::vector<const Directory*> branches = folder.branches();
  return branches.size() >= 2 && !std::ranges::all_of(branches, [](const Directory* branch) {
           return names_a_batch(branch->name()) && !split_name(branch->name()).plain;
         });
}

/// The folder that `folder` merely wraps, as the folder of an archive does, or else `folder`.
/// A lone class is no wrapper, even if it has subfolders.
const Directory& unwrapped(const Directory& folder) {
  const Directory* result = &folder;
  for (const Directory* outer = &folder; outer->branches().size() == 1;) {
    const Directory* const inner = outer->branches()[0];
    if (!is_nested(*inner)) break;
    const bool is_split = split_name(inner->name()).plain ||
                          (outer->parent() != nullptr && inner->name() == outer->name());
    if (is_split || branches_out(*inner)) result = inner;
    outer = inner;
  }
  return *result;
}

/// The case-folded names of the subfolders that have pictures.
std::set<std::string> class_keys(const Directory& folder) {
  std::set<std::string> keys;
  for (const Directory* branch : folder.branches()) keys.insert(case_folded(branch->name()));
  return keys;
}

/// A subfolder of the root, which is a split or a class.
struct Candidate {
  explicit Candidate(const Directory& branch)
      : folder(&branch),
        name(split_name(branch.name())),
        inside(&unwrapped(branch)),
        classes(class_keys(*inside)) {}

  /// Whether `classes` look like classes, and hold most of the pictures.
  bool holds_classes() const {
    return classes.size() >= 2 && is_nested(*folder) &&
           !std::ranges::all_of(classes, names_a_batch);
  }

  const Directory* folder;
  SplitName name;
  /// Where its classes lie if it is a split, and their keys.
  const Directory* inside;
  std::set<std::string> classes;
};
using Candidates = std::vector<Candidate>;

Candidates candidates_in(const Directory& root) {
  Candidates all;
  for (const Directory* branch : root.branches()) all.emplace_back(*branch);
  // "seg_train" is a split beside "seg_test", but "train station" is none among many classes.
  std::set<Split> named;
  for (const Candidate& one : all) named.insert(one.name.split);
  named.erase(Split::none);
  for (Candidate& one : all) {
    if (!one.name.plain && (named.size() < 2 || all.size() > kMostSplits)) one.name = {};
  }
  // The only folder with classes, beside nothing but test/ or the like, is the one to train on.
  const auto may_train = [](const Candidate& one) { return one.name.split <= Split::train; };
  if (std::ranges::count_if(all, may_train) == 1 &&
      std::ranges::count_if(all, &Candidate::holds_classes) == 1 && all.size() > 1) {
    Candidate& only = *std::ranges::find_if(all, may_train);
    if (only.holds_classes()) only.name.split = Split::train;
  }
  return all;
}

/// For messages.
std::string names_of(const Candidates& all) {
  std::vector<std::string> names;
  for (const Candidate& one : all) names.push_back(one.folder->name() + '/');
  return first_few(names);
}

/// Of those with this split's name and class folders, the one with the plainest name, or null.
const Candidate* best_named(const Candidates& all, Split split) {
  const auto rank = [](const Candidate& one) {
    return std::tuple(one.classes.size() < 2, !one.name.plain, one.folder->name().size());
  };
  const Candidate* best = nullptr;
  for (const Candidate& one : all) {
    if (one.name.split != split || one.classes.empty()) continue;
    if (best == nullptr || rank(one) < rank(*best)) best = &one;
  }
  return best;
}

/// Where the classes lie in a validation split. Its one class may look like a wrapper.
const Directory* validation_in(const Candidate& split, const Candidate& train) {
  const bool is_direct = std::ranges::includes(train.classes, class_keys(*split.folder));
  return is_direct ? split.folder : split.inside;
}

/// Null if no split has labelled pictures to validate on. Those of test/ often have no labels.
const Directory* validation_for(const Candidate& train, const Candidates& all) {
  if (const Candidate* val = best_named(all, Split::validation)) return validation_in(*val, train);
  const Candidate* const test = best_named(all, Split::test);
  if (test == nullptr) return nullptr;
  const Directory* const folder = validation_in(*test, train);
  const auto is_class = [&](const std::string& key) { return train.classes.contains(key); };
  return std::ranges::any_of(class_keys(*folder), is_class) ? folder : nullptr;
}

[[noreturn]] void refuse_unused(const Candidate& stray, const Candidate& train) {
  fail(stray.folder->path(),
       "holds pictures that would go unused, since the classes are the folders in {0}/. Give it "
       "such folders as val/, or move it; or if {0} is one class of many, rename that",
       train.folder->name());
}

/// Nothing unless two or more folders have the names of splits.
std::optional<Splits> splits_by_name(const Directory& root, const Candidates& all) {
  const auto count = [&](Split split) {
    return std::ranges::count(all, split, [](const Candidate& one) { return one.name.split; });
  };
  const bool all_named = count(Split::none) == 0;
  if (std::ssize(all) - count(Split::none) < 2) return {};

  const Candidate* const train = best_named(all, Split::train);
  if (train != nullptr && (all_named || train->classes.size() >= 2)) {
    const Directory* const validation = validation_for(*train, all);
    for (const Candidate& one : all) {
      const bool may_go_unused = validation != nullptr || one.name.split >= Split::test;
      if (&one != train && !may_go_unused) refuse_unused(one, *train);
    }
    return Splits{train->inside, validation};
  }
  if (!all_named) return {};
  if (count(Split::train) == 0) {
    for (const Split split : {Split::validation, Split::test}) {
      if (const Candidate* best = best_named(all, split)) return Splits{nullptr, best->inside};
    }
    return {};
  }
  fail(root.path(),
       "has the splits {}, but the training pictures are not sorted into one folder for each class",
       names_of(all));
}

/// Those that hold mostly the same classes as the largest, by falling size.
Candidates alike_in(Candidates all) {
  std::erase_if(all, [](const Candidate& one) { return !one.holds_classes(); });
  if (all.empty()) return all;
  std::ranges::stable_sort(all, std::greater(),
                           [](const Candidate& one) { return one.folder->count(); });
  const std::set<std::string> classes = all[0].classes;
  std::erase_if(all, [&](const Candidate& one) {
    const auto is_shared = [&](const std::string& key) { return classes.contains(key); };
    return 2 * std::ranges::count_if(one.classes, is_shared) <= std::ssize(one.classes);
  });
  return all;
}

/// Nothing unless folders hold the same subfolders. Then they may be splits, as learn/cats and
/// check/cats are, or classes, as cats/indoor and dogs/indoor are. Splits are few, and the one to
/// train on is much larger than the others.
std::optional<Splits> splits_by_shape(const Directory& root, const Candidates& all, Notes& notes) {
  const Candidates alike = alike_in(all);
  if (alike.size() < 2) return {};
  const Candidate& largest = alike[0];
  const double ratio = static_cast<double>(largest.folder->count()) / alike[1].folder->count();
  const bool are_few = all.size() < kMostSplits;
  const std::string shape =
      fmt::format("{} hold the same subfolders ({})", names_of(alike),
                  first_few(std::vector(largest.classes.begin(), largest.classes.end())));

  const Candidate* const train = best_named(alike, Split::train);
  const bool largest_may_train =
      train != nullptr ? train == &largest : largest.name.split == Split::none;
  if (are_few && ratio >= 2 && alike.size() == all.size() && largest_may_train) {
    const Directory* const named = validation_for(largest, alike);
    const Splits splits{largest.inside, named != nullptr ? named : alike[1].inside};
    notes.add(fmt::format("{}, so they are taken for splits: {} to train on and {} to validate on",
                          shape, splits.train->path().string(),
                          splits.validation->path().string()));
    return splits;
  }
  const auto is_batch = [](const Candidate& one) { return names_a_batch(one.folder->name()); };
  if ((are_few && ratio >= 1.5) || 2 * std::ranges::count_if(alike, is_batch) >= std::ssize(all)) {
    fail(root.path(),
         "is ambiguous: {}, and may be splits or classes. If they are splits, name them train and "
         "val; if they are classes, move them into a folder named train",
         shape);
  }
  notes.add(shape + ", but are taken for classes. If they are splits, name them train and val");
  return Splits{&root};
}

/// A lone train/ with classes in it is a split, unless two or more other folders are nested as it
/// is. Then it is a class, of pictures of trains.
void refuse_strays_beside_train(const Candidates& all) {
  const Candidate* const train = best_named(all, Split::train);
  if (train == nullptr || !train->holds_classes()) return;
  const auto is_flat = [](const Candidate& one) { return !is_nested(*one.folder); };
  if (all.size() > 2 && std::ranges::none_of(all, is_flat)) return;
  for (const Candidate& one : all) {
    if (&one != train) refuse_unused(one, *train);
  }
}

/// The split that the innermost named folder between the root and `folder` stands for.
Split split_around(const Directory& folder) {
  for (const Directory* at = &folder; at->parent() != nullptr; at = at->parent()) {
    if (const SplitName name = split_name(at->name()); name.plain) return name.split;
  }
  return Split::none;
}

}  // namespace

Splits find_splits(const Directory& root, Notes& notes) {
  const Directory& top = unwrapped(root);
  const Candidates all = candidates_in(top);
  if (const auto splits = splits_by_name(top, all)) return *splits;

  const Split around = split_around(top);
  if (around == Split::validation || around == Split::test) return {nullptr, &top};
  // What lies in a split is a class, whatever its shape.
  if (around == Split::train || split_name(root.name()).plain) return {&top};

  if (const auto splits = splits_by_shape(top, all, notes)) return *splits;
  refuse_strays_beside_train(all);
  const auto has_splits = [](const Candidate& one) { return one.classes.contains("train"); };
  if (!all.empty() && std::ranges::all_of(all, has_splits)) {
    notes.add(
        "the splits inside each class folder are pooled; to keep them, use train/CLASS and "
        "val/CLASS");
  }
  return {&top};
}

}  // namespace gradine::io
