#pragma once

#include "checkpoints.h"
#include "data.h"

namespace gradine::cli {

/// A training run that is ready to start: its steps, and what comes between them.
struct Run {
  /// Trains to the end, with a report and a checkpoint after each epoch. Returns 0, or the signal
  /// that stopped it sooner.
  int finish();

  const Common& common;
  const Ranks& ranks;
  Checkpoints& checkpoints;
  nn::Layer& model;
  const Optimizer& optimizer;
  Trainer& trainer;
  const Data& data;
  std::int64_t batch;
  /// Each step on synthetic data is an epoch, which is not worth a report.
  bool reports_epochs;
};

}  // namespace gradine::cli
