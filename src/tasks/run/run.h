#pragma once

#include "tasks/data/examples.h"
#include "tasks/run/checkpoints.h"

namespace gradine::tasks {

/// A training run that is ready to start: its steps, and what comes between them.
struct Run {
  /// Trains to the end, with a report and a checkpoint after each epoch. Returns 0, or the signal
  /// that stopped it sooner. Whatever stops it saves a checkpoint first, unless it has diverged.
  int finish();

  const TrainFlags& flags;
  const Listener& listener;
  const Ranks& ranks;
  Checkpoints& checkpoints;
  History& history;
  Learner& learner;
  Optimizer& optimizer;
  Trainer& trainer;
  const Examples& examples;
  /// The validation set, or the training set where there is none.
  const Examples& exam;
  std::int64_t batch;
  /// Each step on synthetic data is an epoch, which is not worth a report.
  bool reports_epochs;
  /// The latest evaluation has failed, which ends no run.
  bool lacks_result = false;
  /// The epoch that is kept, with its scores by class if this process has seen it.
  std::optional<Epoch> kept{};
};

}  // namespace gradine::tasks
