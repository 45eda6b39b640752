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

/// The number that each picture draws from its fingerprint. Roboflow's augmented copies of a
/// picture, NAME.rf.HASH.jpg, all have that of one of them.
std::vector<double> draws_of(const auto& pictures, std::uint64_t seed) {
  // More pictures of one name were uploaded so.
  constexpr std::size_t kMostCopies = 16;
  std::vector<double> draws;
  std::map<std::string, std::vector<std::size_t>> copies;
  for (const auto& picture : pictures) {
    const std::string path = picture.file.string();
    if (const std::size_t mark = path.rfind(".rf."); mark != std::string::npos)
      copies[path.substr(0, mark)].push_back(draws.size());
    draws.push_back(uniform_of(picture.fingerprint, seed));
  }
  for (const auto& [name, places] : copies) {
    if (places.size() > kMostCopies) continue;
    const double shared =
        draws[std::ranges::min(places, {}, [&](std::size_t i) { return pictures[i].fingerprint; })];
    for (const std::size_t i : places) draws[i] = shared;
  }
  return draws;
}

/// A picture goes to validation if its draw is below the share. The highest draw of each class
/// stays in any case, so that no class is left empty.
void hold_out(auto& set, const FolderOptions& options, const auto& labels_of) {
  const std::vector<double> draws = draws_of(set.train, options.seed);
  std::vector<double> highest(set.classes.size());
  for (std::size_t i = 0; i < draws.size(); ++i) {
    for (const std::int64_t label : labels_of(set.train[i]))
      highest[label] = std::max(highest[label], draws[i]);
  }
  const std::set<double> staying(highest.begin(), highest.end());
  for (auto draw = draws.begin(); auto& picture : std::exchange(set.train, {})) {
    const bool is_held_out = *draw < options.validation_share && !staying.contains(*draw);
    (is_held_out ? set.validation : set.train).push_back(std::move(picture));
    ++draw;
  }
}

}  // namespace gradine::io
