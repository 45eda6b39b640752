// What --data names, as examples for a model.
#pragma once

#include <gradine/io/idx.h>

#include "network.h"

namespace gradine::cli {

enum class Source : std::uint8_t { synthetic, idx, pictures };

/// Throws `FileError` if there is no such data.
Source source_of(const std::string& data);

/// Labelled data, as they are before a model has said how it takes them.
struct Data {
  /// As --data has it.
  std::string name;
  Source source = Source::synthetic;
  /// A label is a place in this list.
  std::vector<std::string> classes{};
  /// Only the one that belongs to `source` is filled.
  io::FolderSurvey folder{};
  io::Datasets idx{};
  /// A count and a digest of the examples, by which --resume recognises its data.
  std::string identity{};

  /// The training set. That of IDX files counts as one picture.
  Sketch to_train_on() const;
  /// The number of each class among the model's, or -1.
  std::vector<std::int64_t> classes_in(const io::ModelAccount& account) const;
};

/// They are not resized, so `input` must have no size.
Data read_idx_data(const std::string& name, const io::InputOptions& input);
/// Says what it skips, if `reports`.
Data read_picture_data(const std::string& name, const io::FolderOptions& options, bool reports);

/// Keeps what was `trained` on out of the validation set. Where that was held out by fingerprint,
/// pictures change sides instead, and those that were `held_out` before stay so. Returns the number
/// that have left the validation set.
std::int64_t settle_split(Data& data, const Sketch& trained, const Sketch& held_out);

/// IDX data are scaled by their own statistics, where nothing else says how.
void scale_by_own_statistics(const Data& data, io::ModelAccount& account);

enum class Split : std::uint8_t { train, validation };

/// The examples as the model takes them. `numbers` has the model's number for each class.
Dataset dataset_of(const Data& data, Split split, const io::ModelAccount& account,
                   const std::vector<std::int64_t>& numbers,
                   const io::Augmentation& augmentation = {0, 1});

/// One batch of noise, which takes no memory until it is loaded.
Dataset synthetic_dataset(std::int64_t batch, const Shape& example, std::int64_t classes);

}  // namespace gradine::cli
