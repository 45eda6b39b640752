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

/// From logits [N, classes] and labels [N] to a loss for each example. None is cross-entropy.
using Loss = std::function<Var(const Var& logits, const Var& labels)>;

struct TrainOptions {
  /// Of all workers together.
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
  Loss loss{};
};

struct Progress {
  /// Those that are taken, and those of the whole run.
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

/// Each may be left out. An exception from one ends the run, which may be taken up again.
struct TrainCallbacks {
  std::function<void(const Progress&)> after_step{};
  /// Also after the last step, if that ends no epoch.
  std::function<void(const Progress&)> after_epoch{};
};

/// Lowers the mean loss of a model's logits. The optimiser must outlive the trainer.
class GRADINE_API Trainer {
 public:
  /// Builds the model's expression in its present mode, and loads nothing yet. Throws
  /// `InvalidArgument` for options that do not fit the data, or a model without a logit for each
  /// class.
  Trainer(const nn::Layer& model, Optimizer& optimizer, Dataset data, const TrainOptions& options);
  Trainer(Trainer&&) noexcept;
  Trainer& operator=(Trainer&&) noexcept;
  ~Trainer();

  /// The reference follows the steps, and lasts as long as the trainer.
  const Progress& progress() const;
  /// True once `TrainOptions::steps` are taken.
  bool done() const;
  /// True after the last step of an epoch, and of the run.
  bool at_end_of_epoch() const;
  /// What a step runs. It takes no memory for batches before the first.
  Program program() const;

  /// Loads the next batch and takes a step. Throws `Diverged`, with the step's number, if the loss
  /// is not finite, and `InvalidArgument` once it is done, or if the optimiser's exchange is
  /// another worker's. The last step ends with `fit_statistics`.
  void step();
  /// Sets the running statistics of each batch norm that trains to those of the present weights, on
  /// a fixed sample of the examples as they are: 256, or once it is done 2,048. The averages that
  /// steps keep lag behind the weights, and at a slow momentum hardly follow them.
  void fit_statistics();
  /// Steps until it is done. The statistics are fitted before `after_epoch` is called.
  void run(const TrainCallbacks& callbacks = {});

 private:
  struct State;

  std::unique_ptr<State> state_;
};

struct Metrics {
  /// From 0 to 1.
  double accuracy = 0;
  /// The mean over the examples.
  double loss = 0;
  /// For each class: its examples, and those of them that the model got right. A NaN among the
  /// logits is never right.
  std::vector<std::int64_t> examples{};
  std::vector<std::int64_t> correct{};
};

/// Runs the model in evaluation mode over all the data. Each layer then has its old mode again.
/// Throws `InvalidArgument` for no data, or a label for which the model has no logit.
GRADINE_API Metrics evaluate(nn::Layer& model, const Dataset& data, std::int64_t batch = 128,
                             const Context& context = {}, const Loss& loss = {});

}  // namespace gradine
