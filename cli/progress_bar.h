#pragma once

#include <gradine/trainer.h>

namespace gradine::cli {

/// Shows training on standard error: a bar on a terminal, and otherwise a line now and then.
class ProgressBar {
 public:
  explicit ProgressBar(std::int64_t batch);
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  ~ProgressBar() { clear(); }

  void update(const Progress& progress, double step_seconds);
  /// Makes way for other output.
  void clear();

 private:
  std::int64_t batch_;
  bool on_terminal_;
  bool showing_ = false;
  std::int64_t updates_ = 0;
  double shown_at_ = 0;
  double smooth_loss_ = 0;
};

}  // namespace gradine::cli
