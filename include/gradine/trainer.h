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
  /// If there is one, training calls it in place of `load`, to augment the example. `seed` depends
  /// on the run's seed, the epoch and the index alone.
  std::function<std::int64_t(std::int64_t index, std::uint64_t seed, std::span<float> example)>
      load_varied{};
  /// For loads that are slow. They then run on several threads at once, up to one batch before
  /// their time, and some run twice.
  bool load_ahead = false;
};

struct TrainOptions {
  std::int64_t batch = 128;
  /// An epoch is `size / batch` steps in a new order; the examples left over sit it out.
  std::int64_t steps = 0;
  /// The steps that an earlier run with these options has taken.
  std::int64_t first_step = 0;
  /// Decides the order of the examples, and how they are varied.
  std::uint64_t seed = 0;
  /// This is number `worker` of those that divide each batch. See `Optimizer::set_exchange`.
  int worker = 0;
  int workers = 1;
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
  /// Spent in this trainer's steps, and not in callbacks.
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
  Trainer(Trainer&&) noexcept;
  Trainer& operator=(Trainer&&) noexcept;
  ~Trainer();

  const Progress& progress() const { return progress_; }
  bool done() const { return progress_.step >= progress_.steps; }
  /// True after the last step of an epoch, and of the run.
  bool at_end_of_epoch() const;
  /// What a step runs. It takes no memory for batches before the first.
  Program program() const;

  /// Throws `Diverged`, with the step's number, if the loss is not finite.
  void step();
  /// Steps until it is done.
  void run(const TrainCallbacks& callbacks = {});

 private:
  class Batches;

  Optimizer* optimizer_;
  Schedule schedule_;
  Progress progress_;
  std::unique_ptr<Batches> batches_;
  Var loss_;
};

struct Metrics {
  /// From 0 to 1.
  double accuracy = 0;
  /// The mean cross-entropy.
  double loss = 0;
  /// For each class: its examples, and those of them that the model got right.
  std::vector<std::int64_t> examples{};
  std::vector<std::int64_t> correct{};
};

/// Runs the model in evaluation mode over all the data. Each layer then has its old mode again.
GRADINE_API Metrics evaluate(nn::Layer& model, const Dataset& data, std::int64_t batch = 128,
                             const Context& context = {});

}  // namespace gradine
