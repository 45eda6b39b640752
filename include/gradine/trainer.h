// The training loop, for classifiers and for any loss of any tensors. For a loop of your own, call
// `Optimizer::step`.
#pragma once

#include <gradine/layers.h>
#include <gradine/optimizer.h>

#include <optional>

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

/// Examples that are each several tensors, such as a picture, its boxes and its mask.
struct TensorDataset {
  std::int64_t size = 0;
  /// The shape and the type of each tensor of one example, row-major and on the CPU. Give what
  /// varies in number, as boxes do, room for the most, beside a tensor that tells which are there.
  std::vector<Spec> tensors{};
  /// Writes an example into tensors that hold zeros. In training there is a seed to augment it by,
  /// which depends on the run's seed, the epoch and the index alone.
  std::function<void(std::int64_t index, std::optional<std::uint64_t> seed,
                     std::span<const Tensor> example)>
      load{};
  /// As in `Dataset`.
  bool load_ahead = false;
};

/// From a batch, which has each of a `TensorDataset`'s tensors with the examples along a new first
/// axis, to its loss. Of a result with several elements, the mean is taken.
using BatchLoss = std::function<Var(const std::vector<Var>& batch)>;

struct TrainOptions {
  /// Of all workers together. A step takes one, also where the optimiser accumulates several.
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
  /// For a `Dataset`.
  Loss loss{};
  /// For `Trainer::fit_statistics` before the last step. After it, eight times as many are used.
  std::int64_t statistics_examples = 256;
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

/// Lowers a loss over a data set. The optimiser must outlive the trainer.
class GRADINE_API Trainer {
 public:
  /// For a classifier. Builds the model's expression in its present mode, and loads nothing yet.
  /// Throws `InvalidArgument` for options that do not fit the data, or a model without a logit for
  /// each class.
  Trainer(const nn::Layer& model, Optimizer& optimizer, Dataset data, const TrainOptions& options);
  /// For any task. Calls `loss` once, with inputs that each step fills. Throws `InvalidArgument`
  /// for options that do not fit the data, or that have a `loss` of their own.
  Trainer(const BatchLoss& loss, Optimizer& optimizer, TensorDataset data,
          const TrainOptions& options);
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
  /// a fixed sample of the examples as they are: by default 256, or at the end 2,048. The averages
  /// that steps keep lag behind the weights, and at a slow momentum hardly follow them. After
  /// `Optimizer::use_ema`, the present weights are the moving averages.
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
/// The same for the mean of any loss of the model, in which each batch counts by its examples.
GRADINE_API double evaluate(nn::Layer& model, const BatchLoss& loss, const TensorDataset& data,
                            std::int64_t batch = 128, const Context& context = {});

/// Computes any `outputs` of the model for all the data in their order, as `evaluate` does, and
/// gives `visit` those of each batch: row-major, on the CPU, and f32 if they are floating.
GRADINE_API void predict(
    nn::Layer& model, const std::function<std::vector<Var>(const std::vector<Var>& batch)>& outputs,
    const TensorDataset& data, const std::function<void(const std::vector<Tensor>&)>& visit,
    std::int64_t batch = 128, const Context& context = {});

}  // namespace gradine
