// One page with a model's results, which needs no other file and no network.
#pragma once

#include "tasks/data/examples.h"
#include "tasks/run/history.h"

namespace gradine::tasks {

struct Report {
  std::string title;
  /// What the command has said of the model and the data.
  std::vector<std::string> facts;
  const Model& model;
  /// What the tally is of.
  const Examples& exam;
  bool is_held_out = false;
  Tally tally;
  Context context;
  /// These two are null unless it is that of a run.
  const History* history = nullptr;
  const Examples* training = nullptr;
};

/// Throws `FileError`.
void write_report(const std::string& file, const Report& report);

}  // namespace gradine::tasks
