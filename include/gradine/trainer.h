// The training loop for classifiers. For any other loop, call `Optimizer::step` yourself.
#pragma once

#include <gradine/layers.h>
#include <gradine/optimizer.h>

namespace gradine {

/// Labelled examples, fetched one at a time.
struct Dataset {
  std::int64_t size = 0;
  /// Of one example, such as {1, 28, 28}.
  Shape shape{};
  std::int64_t classes = 0;
  /// Writes an example in row-major order, and returns its label.
  std::function<std::int64_t(std::int64_t index, std::span<float> example)> load{};
};

struct TrainOptions {
  std::int64_t batch = 128;
  /// An epoch is `size / batch` steps in a new order; the examples left over sit it out.
  std::int64_t steps = 0;
  /// Decides the order of the examples.
  std::uint64_t seed = 0;
  /// Without one, the optimiser keeps its rate.
  Schedule schedule{};
  Context context{};
};

struct Progress {
  std::int64_t step = 0;
  std::int64_t steps = 0;
  /// Counted from 1: that of the latest step.
  std::int64_t epoch = 0;
  std::int64_t epochs = 0;
  /// Of the latest step.
  double loss = 0;
  /// Spent in steps, and not in callbacks.
  double seconds = 0;
};

struct TrainCallbacks {
  std::function<void(const Progress&)> after_step{};
  /// Also after the last step, if that ends no epoch.
  std::function<void(const Progress&)> after_epoch{};
};

/// Lowers the cross-entropy of a model's logits. The optimiser must outlive the trainer.
class GRADINE_API Trainer {
 public:
  Trainer(const nn::Layer& model, Optimizer& optimizer, Dataset data, TrainOptions options);

  const Progress& progress() const { return progress_; }
  bool done() const { return progress_.step >= progress_.steps; }

  /// Throws `Diverged`, with the step's number, if the loss is not finite.
  void step();
  /// Steps until it is done.
  void run(const TrainCallbacks& callbacks = {});

 private:
  std::int64_t steps_an_epoch() const { return data_.size / options_.batch; }

  Optimizer* optimizer_;
  Dataset data_;
  TrainOptions options_;
  Progress progress_;
  std::vector<std::int64_t> order_;
  Var examples_;
  Var labels_;
  Var loss_;
};

struct Metrics {
  /// From 0 to 1.
  double accuracy = 0;
  /// The mean cross-entropy.
  double loss = 0;
};

/// Runs the model in evaluation mode over all the data. Each layer then has its old mode again.
GRADINE_API Metrics evaluate(nn::Layer& model, const Dataset& data, std::int64_t batch = 128,
                             const Context& context = {});

}  // namespace gradine
