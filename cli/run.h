#pragma once

#include "checkpoints.h"
#include "examples.h"

namespace gradine::cli {

/// A training run that is ready to start: its steps, and what comes between them.
struct Run {
  /// Trains to the end, with a report and a checkpoint after each epoch. Returns 0, or the signal
  /// that stopped it sooner. Whatever stops it saves a checkpoint first, unless it has diverged.
  int finish();

  const Common& common;
  const Ranks& ranks;
  Checkpoints& checkpoints;
  const Optimizer& optimizer;
  Trainer& trainer;
  /// At this rank's share of the batch.
  Judge judge;
  /// The validation set, or the training set where there is none.
  const Examples& exam;
  bool is_held_out;
  std::int64_t batch;
  /// Each step on synthetic data is an epoch, which is not worth a report.
  bool reports_epochs;
  /// The latest evaluation has failed, which ends no run.
  bool lacks_result = false;
};

}  // namespace gradine::cli
