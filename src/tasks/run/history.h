#pragma once

#include <gradine/tasks/results.h>

namespace gradine::tasks {

/// A run's epochs so far, and the one that it keeps. A checkpoint holds all of it.
class History {
 public:
  explicit History(bool keeps_best) : keeps_best_(keeps_best) {}

  /// It has no times, so that it is the same in every run.
  std::string text() const;
  /// From what `text` gave. The epochs before compete with those to come only if `is_comparable`.
  /// Throws `InvalidArgument` for anything else.
  void restore(const std::string& text, bool is_comparable);

  void count_step(double loss);
  /// Sets the epoch's mean loss and best epoch, and returns whether it is the one to keep. It takes
  /// the place of an epoch that ended at the same step.
  bool add(Epoch& epoch);

  /// Without their scores by class.
  const std::vector<Epoch>& epochs() const { return epochs_; }
  bool has_best() const { return best_.has_value(); }
  const Epoch& best() const { return epochs_[*best_]; }
  /// The epochs since the one with the best scores, whichever is kept.
  std::int64_t epochs_without_gain() const;

  /// Whether `network` is what the run would write if it ended at this step.
  bool network_serves(std::int64_t step) const {
    return !network.empty() && has_best() && (keeps_best_ || best().end.progress.step == step);
  }
  /// The kept epoch as an ONNX file, on rank 0, if the run writes anything.
  std::vector<std::byte> network;

 private:
  bool keeps_best_;
  std::vector<Epoch> epochs_;
  /// The first that was judged on the present data.
  std::size_t first_ = 0;
  std::optional<std::size_t> best_;
  /// Of the steps since the last epoch.
  double loss_sum_ = 0;
  std::int64_t loss_count_ = 0;
};

}  // namespace gradine::tasks
