#include <gradine/ops/softmax.h>
#include <gradine/trainer.h>

#include <numeric>

#include "core/random.h"
#include "core/stopwatch.h"
#include "core/text.h"

namespace gradine {
namespace {

void check(const Dataset& data, Index batch) {
  require(data.size >= 1 && data.load != nullptr, "the data set is empty");
  require(batch >= 1, "the batch is {}, expected 1 or more", batch);
}

Var logits_of(const nn::Layer& model, const Var& examples, const Dataset& data) {
  Var logits = model(examples);
  require(logits.spec().rank() == 2 && logits.shape()[1] >= data.classes,
          "the model's output has shape {}, expected a logit for each of {} classes",
          logits.shape(), data.classes);
  return logits;
}

void load_batch(const Dataset& data, std::span<const Index> indices, const Var& examples,
                const Var& labels) {
  examples.resize(joined({std::ssize(indices)}, data.shape));
  labels.resize({std::ssize(indices)});
  const std::span<float> values = examples.write<float>();
  const std::span<Index> answers = labels.write<Index>();
  const std::size_t size = data.shape.product();
  for (std::size_t i = 0; i < indices.size(); ++i) {
    answers[i] = data.load(indices[i], values.subspan(i * size, size));
  }
}

std::vector<Index> in_order(Index size) {
  std::vector<Index> order(size);
  std::iota(order.begin(), order.end(), 0);
  return order;
}

/// It depends on the seed and the epoch alone, so a run can be taken up at any step.
std::vector<Index> shuffled(Index size, std::uint64_t seed, Index epoch) {
  std::vector<Index> order = in_order(size);
  Random random(~seed, epoch);
  for (Index i = size - 1; i > 0; --i) std::swap(order[i], order[random.below(i + 1)]);
  return order;
}

/// Puts a model in evaluation mode while it lives.
class EvaluationMode {
 public:
  explicit EvaluationMode(nn::Layer& model) : modes_{{&model, model.training()}} {
    for (std::size_t i = 0; i < modes_.size(); ++i) {
      for (const auto& [name, child] : modes_[i].first->children()) {
        modes_.emplace_back(child.get(), child->training());
      }
    }
    model.set_training(false);
  }
  EvaluationMode(const EvaluationMode&) = delete;
  EvaluationMode& operator=(const EvaluationMode&) = delete;
  /// Parents come before their children, whose own modes therefore prevail.
  ~EvaluationMode() {
    for (const auto& [layer, training] : modes_) layer->set_training(training);
  }

 private:
  std::vector<std::pair<nn::Layer*, bool>> modes_;
};

}  // namespace

Trainer::Trainer(const nn::Layer& model, Optimizer& optimizer, Dataset data, TrainOptions options)
    : optimizer_(&optimizer), data_(std::move(data)), options_(std::move(options)) {
  check(data_, options_.batch);
  require(options_.batch <= data_.size, "the batch is {}, but there are only {} examples",
          options_.batch, data_.size);
  require(options_.steps >= 1, "steps is {}, expected 1 or more", options_.steps);
  progress_.steps = options_.steps;
  progress_.epochs = ceil_div(options_.steps, steps_an_epoch());

  const Scope scope(options_.context);
  examples_ = input(joined({options_.batch}, data_.shape));
  labels_ = input({options_.batch}, DType::i64);
  loss_ = cross_entropy(logits_of(model, examples_, data_), labels_);
}

void Trainer::step() {
  const Stopwatch stopwatch;
  const Index epoch = progress_.step / steps_an_epoch() + 1;
  const Index first = progress_.step % steps_an_epoch() * options_.batch;
  if (epoch != progress_.epoch) order_ = shuffled(data_.size, options_.seed, epoch);
  load_batch(data_, std::span(order_).subspan(first, options_.batch), examples_, labels_);
  if (options_.schedule) optimizer_->set_rate(options_.schedule(progress_.step));
  try {
    progress_.loss = optimizer_->step(loss_);
  } catch (const Diverged& error) {
    fail<Diverged>("training diverged at step {}: {}; try a lower learning rate",
                   progress_.step + 1, error.what());
  }
  ++progress_.step;
  progress_.epoch = epoch;
  progress_.seconds += stopwatch.seconds();
}

void Trainer::run(const TrainCallbacks& callbacks) {
  while (!done()) {
    step();
    if (callbacks.after_step) callbacks.after_step(progress_);
    const bool ends_epoch = done() || progress_.step % steps_an_epoch() == 0;
    if (ends_epoch && callbacks.after_epoch) callbacks.after_epoch(progress_);
  }
}

Metrics evaluate(nn::Layer& model, const Dataset& data, Index batch, const Context& context) {
  check(data, batch);
  batch = std::min(batch, data.size);
  const EvaluationMode mode(model);
  const Scope scope(context);
  const Var examples = input(joined({batch}, data.shape));
  const Var labels = input({batch}, DType::i64);
  const Var logits = logits_of(model, examples, data);
  const Var loss = cross_entropy(logits, labels, {.reduction = LossReduction::sum});

  const std::vector<Index> order = in_order(data.size);
  const Index classes = logits.shape()[1];
  Metrics sums;
  for (Index first = 0; first < data.size; first += batch) {
    load_batch(data, std::span(order).subspan(first, std::min(batch, data.size - first)), examples,
               labels);
    sums.loss += loss.read<double>()[0];
    const std::vector<double> answers = labels.storage().values();
    const std::span<const float> scores = logits.read<float>();
    for (Index i = 0; i < std::ssize(answers); ++i) {
      const std::span<const float> row = scores.subspan(i * classes, classes);
      if (std::ranges::max_element(row) - row.begin() == std::llround(answers[i])) ++sums.accuracy;
    }
  }
  return {sums.accuracy / data.size, sums.loss / data.size};
}

}  // namespace gradine
