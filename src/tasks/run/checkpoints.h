#pragma once

#include "tasks/run/history.h"
#include "tasks/run/learner.h"
#include "tasks/run/notes.h"
#include "tasks/run/ranks.h"

namespace gradine::tasks {

/// A run's checkpoint, if it has one. All ranks make the same calls, and only rank 0 has the file.
class Checkpoints {
 public:
  /// Throws if the file cannot be written, or if it is there and the flags do not say what to do.
  Checkpoints(const TrainFlags& flags, const Ranks& ranks, const Listener& listener);

  /// Null unless the run is resumed.
  EarlierRun* earlier() { return earlier_ ? &*earlier_ : nullptr; }

  /// Loads the state of the earlier run, if there is one, and gives all ranks the same.
  void begin(Learner& learner, Optimizer& optimizer, History& history, Notes notes,
             std::int64_t first_step);
  /// A failure is reported, and ends no run.
  void save(std::int64_t step);
  /// For a run that ends early. Without --checkpoint, it writes one beside --out.
  void save_last(std::int64_t step);

  /// `save_last` has somewhere to write.
  bool has_place() const { return flags_.checkpoint || flags_.out; }
  /// The latest attempt to save has failed.
  bool failed() const { return failed_; }
  /// What to add to the message of a run that ends early.
  std::string whereabouts() const;

 private:
  void write(const std::string& file, std::int64_t step) const;
  void share_state() const;

  const TrainFlags& flags_;
  const Ranks& ranks_;
  const Listener& listener_;
  std::optional<std::string> file_;
  std::optional<EarlierRun> earlier_;
  Learner* learner_ = nullptr;
  Optimizer* optimizer_ = nullptr;
  const History* history_ = nullptr;
  Notes notes_;
  std::optional<std::int64_t> saved_step_;
  bool failed_ = false;
};

}  // namespace gradine::tasks
