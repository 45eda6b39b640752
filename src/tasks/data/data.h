// What --data names.
#pragma once

#include <gradine/io/idx.h>

#include "tasks/data/sketch.h"
#include "tasks/messages.h"

namespace gradine::tasks {

enum class Source : std::uint8_t { synthetic, idx, pictures };
enum class Split : std::uint8_t { train, validation };

/// Throws `FileError` if there is no such data.
Source source_of(const std::string& data);

// Each kind of label has its task.
inline Task task_for(io::LabelKind kind) { return static_cast<Task>(kind); }
inline io::LabelKind labels_for(Task task) { return static_cast<io::LabelKind>(task); }

/// Labelled data, as they are before a model has said how it takes them.
struct Data {
  const std::vector<io::LabelledPicture>& pictures(Split split) const {
    return split == Split::train ? set.train : set.validation;
  }
  /// The training set. That of IDX files counts as one picture.
  Sketch to_train_on() const;
  /// The number of each class among the model's, or -1.
  std::vector<std::int64_t> classes_in(const io::ModelAccount& account) const;
  /// For each class, its pictures, objects or pixels in a split of pictures.
  std::vector<std::int64_t> counts(Split split) const;
  /// From here on the labels are a model's. `numbers` has its number for each class that is in use.
  void renumber(const std::vector<std::int64_t>& numbers, std::vector<std::string> classes);

  /// As --data has it.
  std::string name;
  Source source = Source::synthetic;
  /// Has the classes of any source.
  io::LabelledSet set{};
  io::Datasets idx{};
  /// A count and a digest of the examples, by which --resume recognises its data.
  std::string identity{};
};

/// "0", "1"...
std::vector<std::string> numbered(std::int64_t count);

/// They are not resized, so `input` must have no size.
Data read_idx_data(const std::string& name, const io::InputOptions& input);
/// Says what it skips, if `reports`.
Data read_picture_data(const std::string& name, const io::LabelFiles& labels,
                       io::FolderOptions options, const Listener& listener, bool reports);

/// Keeps what was `trained` on out of the validation set. Where that was held out by fingerprint,
/// pictures change sides instead, and those that were `held_out` before stay so. Returns the number
/// that have left the validation set.
std::int64_t settle_split(Data& data, const Sketch& trained, const Sketch& held_out);

/// IDX data are scaled by their own statistics, where nothing else says how.
void scale_by_own_statistics(const Data& data, io::ModelAccount& account);
/// Their examples, scaled as the model takes them.
Dataset idx_dataset(const Data& data, Split split, const io::ModelAccount& account);

/// One batch of noise, which takes no memory until it is loaded.
Dataset synthetic_dataset(std::int64_t batch, const Shape& example, std::int64_t classes);

}  // namespace gradine::tasks
