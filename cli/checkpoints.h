#pragma once

#include <gradine/io/checkpoint.h>

#include "commands.h"
#include "ranks.h"

namespace gradine::cli {

/// What decides a run's result, by name.
using Settings = std::map<std::string, std::string>;

/// A run's checkpoint, if it has one. All ranks make the same calls, and only rank 0 has the file.
class Checkpoints {
 public:
  /// Throws if the file cannot be written, or holds anything but a checkpoint.
  Checkpoints(const TrainFlags& flags, const Ranks& ranks);

  /// Returns the run's first step. With --resume, it loads the state of that step.
  std::int64_t begin(nn::Layer& model, Optimizer& optimizer, Settings settings, std::int64_t steps);
  void save(const nn::Layer& model, const Optimizer& optimizer, std::int64_t step);

  /// What to add to the message of a run that ends early.
  std::string whereabouts() const;

 private:
  void compare_settings(std::int64_t steps) const;
  void share_state(nn::Layer& model, Optimizer& optimizer, std::int64_t& step) const;

  const TrainFlags& flags_;
  const Ranks& ranks_;
  Settings settings_;
  /// Of the file as it was found.
  std::optional<io::Position> found_;
  std::optional<std::int64_t> saved_step_;
};

}  // namespace gradine::cli
