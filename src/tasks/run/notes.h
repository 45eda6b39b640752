// What a checkpoint of `gradine train` notes about its run, and how --resume compares its own.
#pragma once

#include <gradine/io/checkpoint.h>

#include "tasks/data/data.h"

namespace gradine::tasks {

/// By name. Those that decide a run's result have the names of their flags, or are in words.
using Notes = std::map<std::string, std::string>;

/// JSON: the names in the order of the model's outputs. Checkpoints of version 1 lack it.
inline constexpr const char* kClassesNote = "classes";
/// JSON: the sketch of each class's pictures.
inline constexpr const char* kPicturesNote = "pictures";
/// Each is the `text` of a `Sketch`.
inline constexpr const char* kTrainedNote = "trained on";
inline constexpr const char* kHeldOutNote = "held out";
/// The `text` of a `History`.
inline constexpr const char* kHistoryNote = "history";
inline constexpr const char* kEpochNote = "steps an epoch";
/// Is there if the run began with a checkpoint of version 1, whose rules for ONNX files it keeps.
inline constexpr const char* kFirstVersionNote = "began in version 1";

/// The run that --resume goes on with. Its errors name the file.
class EarlierRun {
 public:
  EarlierRun(std::string file, io::Position position);

  bool began_in_version_1() const;
  /// Throws if there is no such note.
  const std::string& note(const std::string& name) const;
  bool has_note(const std::string& name) const { return position_.notes.contains(name); }
  std::int64_t number(const std::string& name) const;
  Sketch sketch(const std::string& name) const;
  std::vector<std::string> classes() const;

  /// Gives a checkpoint of version 1 the notes that it lacks, from the data that it was trained on.
  void migrate(const TrainFlags& flags, const Data& data);
  /// Throws for other classes or mostly other examples. Returns a line on smaller changes, or "".
  std::string compare_data(const Data& data) const;
  /// Throws for a setting with which the run cannot go on. Returns a line for each other change.
  std::vector<std::string> compare_settings(const Notes& settings) const;
  /// The step to go on from, in a run whose epochs may have grown or shrunk.
  std::int64_t first_step(const TrainFlags& flags, std::int64_t steps,
                          std::int64_t steps_an_epoch) const;

 private:
  [[noreturn]] void refuse_as_another(const std::string& difference) const;

  std::string file_;
  io::Position position_;
};

/// The notes that describe the data.
Notes notes_on(const Data& data, const std::vector<std::string>& classes, const Sketch& trained);

/// The training set and the classes that release 0.1 made of a folder, and their digest.
struct FirstSplit {
  std::vector<io::LabelledPicture> train;
  std::vector<std::string> classes;
  std::string identity;
};
FirstSplit split_of_version_1(const TrainFlags& flags, const io::LabelledSet& folder);

}  // namespace gradine::tasks
