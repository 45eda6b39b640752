#pragma once

#include <gradine/tasks/results.h>

#include <chrono>

namespace gradine::cli {

/// Shows training on standard error: a bar on a terminal, and otherwise a line now and then.
class ProgressBar {
 public:
  ProgressBar();
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  ~ProgressBar() { clear(); }

  void update(const tasks::Step& step);
  /// Makes way for other output.
  void clear();

 private:
  bool on_terminal_;
  bool showing_ = false;
  std::int64_t updates_ = 0;
  double shown_at_ = 0;
  double smooth_loss_ = 0;
};

/// The same for the files of a model. A small one, which comes at once, shows nothing.
class DownloadBar {
 public:
  explicit DownloadBar(std::string model);
  DownloadBar(const DownloadBar&) = delete;
  DownloadBar& operator=(const DownloadBar&) = delete;
  ~DownloadBar();

  void update(const io::Download& download);

 private:
  std::string model_;
  bool on_terminal_;
  bool showing_ = false;
  std::chrono::steady_clock::time_point shown_at_;
};

}  // namespace gradine::cli
