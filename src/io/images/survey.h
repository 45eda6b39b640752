// What the surveys of all kinds of data sets share: decoding in parallel, and the validation set.
#pragma once

#include <gradine/io/images.h>

#include <algorithm>
#include <set>
#include <unordered_set>
#include <utility>

#include "io/images/fingerprint.h"
#include "io/images/notes.h"

namespace gradine::io {

/// Throws `InvalidArgument` for a validation share out of range.
void check_share(const FolderOptions& options);

/// Calls `work` for each number below `count`, on the options' threads. Returns the message of each
/// `FileError`, or "". Any other error ends it: to skip a picture for want of memory would make the
/// data depend on the machine.
std::vector<std::string> try_each(std::size_t count, const FolderOptions& options,
                                  const std::function<void(std::size_t)>& work);

// In these two, `set` has `classes`, and pictures with fingerprints in `train` and `validation`.

void drop_copies_from_validation(auto& set, Notes& notes) {
  std::unordered_set<std::uint64_t> trained;
  for (const auto& picture : set.train) trained.insert(picture.fingerprint);
  std::erase_if(set.validation, [&](const auto& picture) {
    const bool is_copy = trained.contains(picture.fingerprint);
    if (is_copy) notes.add(Remark::copy_in_validation, picture.file);
    return is_copy;
  });
}

/// Each picture draws a number from its fingerprint, and goes to validation if that is below the
/// share. The highest draw of each class stays in any case, so that no class is left empty.
void hold_out(auto& set, const FolderOptions& options, const auto& labels_of) {
  std::vector<double> highest(set.classes.size());
  for (const auto& picture : set.train) {
    for (const std::int64_t label : labels_of(picture)) {
      highest[label] = std::max(highest[label], uniform_of(picture.fingerprint, options.seed));
    }
  }
  const std::set<double> staying(highest.begin(), highest.end());
  for (auto& picture : std::exchange(set.train, {})) {
    const double draw = uniform_of(picture.fingerprint, options.seed);
    const bool is_held_out = draw < options.validation_share && !staying.contains(draw);
    (is_held_out ? set.validation : set.train).push_back(std::move(picture));
  }
}

}  // namespace gradine::io
