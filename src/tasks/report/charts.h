#pragma once

#include "tasks/models/tally.h"
#include "tasks/report/markup.h"

namespace gradine::tasks {

struct Curve {
  std::string name;
  /// As for `io::colour_of`.
  std::int64_t colour = 0;
  std::vector<std::pair<double, double>> points{};
};

struct Chart {
  std::string title;
  std::string across;
  std::vector<Curve> curves{};
  /// Both axes start at 0. The vertical one then ends at 1, and else above the curves.
  bool shows_shares = false;
  /// Where a vertical line stands.
  std::optional<double> mark{};
};

void add_chart(const Element& parent, const Chart& chart);

/// Of the classes with the most faults, if there are too many to read.
void add_confusion_matrix(const Element& parent, const Tally& tally,
                          const std::vector<std::string>& classes);

}  // namespace gradine::tasks
