#pragma once

#include <gradine/trainer.h>

namespace gradine::cli {

/// A model, and how it is judged.
struct Judge {
  nn::Layer& model;
  Loss loss;
  std::int64_t batch;
  Context context;
};

/// A data set whose files may be deleted or damaged while it is in use. Such an example is named
/// once, and skipped from then on. Loading throws `FileError` only when most have gone.
class Examples {
 public:
  explicit Examples(Dataset data);

  std::int64_t size() const { return data_.size; }
  /// The next example that is still there fills the place of one that has gone.
  const Dataset& for_training() const { return data_; }
  /// Judges every `stride`-th example from `first` on, but for those that have gone. `before_each`
  /// may throw, to end it early.
  Metrics evaluate(const Judge& judge, std::int64_t first = 0, std::int64_t stride = 1,
                   const std::function<void()>& before_each = {}) const;

 private:
  struct Unreadable;

  std::shared_ptr<Unreadable> unreadable_;
  Dataset data_;
};

/// The number of examples behind these metrics.
std::int64_t examples_in(const Metrics& metrics);

}  // namespace gradine::cli
