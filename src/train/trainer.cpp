#include <gradine/ops/elementwise.h>
#include <gradine/ops/reduce.h>
#include <gradine/ops/softmax.h>
#include <gradine/trainer.h>

#include <numeric>

#include "core/random.h"
#include "core/stopwatch.h"
#include "core/text.h"
#include "train/loader.h"
#include "train/losses.h"
#include "train/statistics.h"

namespace gradine {
namespace {

/// It depends on the seed and the epoch alone, so a run can be taken up at any step.
std::vector<Index> shuffled(Index size, std::uint64_t seed, Index epoch) {
  std::vector<Index> order(size);
  std::iota(order.begin(), order.end(), 0);
  Random random(~seed, epoch);
  for (Index i = size - 1; i > 0; --i) std::swap(order[i], order[random.below(i + 1)]);
  return order;
}

void check(const TensorDataset& data, const TrainOptions& options) {
  require(options.batch >= 1, "the batch is {}, expected 1 or more", options.batch);
  require(options.batch <= data.size, "the batch is {}, but there are only {} examples",
          options.batch, data.size);
  require(options.steps >= 1, "steps is {}, expected 1 or more", options.steps);
  require(options.first_step >= 0 && options.first_step <= options.steps,
          "first_step is {}, expected 0 to {}", options.first_step, options.steps);
  require(options.statistics_examples >= 1 && options.statistics_examples <= Index{1} << 40,
          "statistics_examples is {}, expected 1 to 2^40", options.statistics_examples);
  require(options.workers >= 1 && options.workers <= options.batch,
          "workers is {}, expected 1 to the batch of {}", options.workers, options.batch);
  require(options.worker >= 0 && options.worker < options.workers, "worker is {}, expected 0 to {}",
          options.worker, options.workers - 1);
}

/// This worker's part of each step's batch.
class Batches {
 public:
  Batches(TensorDataset data, const TrainOptions& options)
      : size_(data.size),
        batch_(options.batch),
        seed_(options.seed),
        worker_(options.worker),
        first_(batch_ * options.worker / options.workers),
        count_(batch_ * (options.worker + 1) / options.workers - first_),
        loader_(std::move(data), count_, options.context) {}

  Index steps_an_epoch() const { return size_ / batch_; }
  int worker() const { return worker_; }
  Index count() const { return count_; }
  Loader& loader() { return loader_; }

  /// Whole batches of about this many examples as they are, the same at each call.
  std::vector<Draw> sample(Index examples) const {
    const std::vector<Index> order = shuffled(size_, seed_, 0);
    std::vector<Draw> draws(std::min(ceil_div(examples, count_), size_ / count_) * count_);
    for (std::size_t i = 0; i < draws.size(); ++i) draws[i] = {order[i]};
    return draws;
  }

  /// They last until the next call.
  std::span<const Draw> draws(Index step) {
    const Index epoch = step / steps_an_epoch() + 1;
    if (epoch != epoch_) order_ = shuffled(size_, seed_, epoch);
    epoch_ = epoch;
    const std::uint64_t epochs_seed = Random(seed_, epoch).bits();
    draws_.clear();
    for (const Index index :
         std::span(order_).subspan(step % steps_an_epoch() * batch_ + first_, count_)) {
      draws_.push_back({index, Random(epochs_seed, index).bits()});
    }
    return draws_;
  }

 private:
  Index size_;
  Index batch_;
  std::uint64_t seed_;
  int worker_;
  Index first_;
  Index count_;
  Index epoch_ = 0;
  std::vector<Index> order_;
  std::vector<Draw> draws_;
  Loader loader_;
};

}  // namespace

struct Trainer::State {
  State(Optimizer& given, TensorDataset data, const TrainOptions& options)
      : optimizer(given),
        schedule(options.schedule),
        batches(std::move(data), options),
        statistics_examples(options.statistics_examples) {
    progress = {.step = options.first_step,
                .steps = options.steps,
                .epoch = ceil_div(options.first_step, batches.steps_an_epoch()),
                .epochs = ceil_div(options.steps, batches.steps_an_epoch())};
  }

  static std::unique_ptr<State> make(Optimizer& optimizer, TensorDataset data,
                                     const TrainOptions& options, const BatchLoss& mean_loss) {
    check(data, options);
    const Scope scope(options.context);
    auto state = std::make_unique<State>(optimizer, std::move(data), options);
    state->loss = mean_loss(state->batches.loader().inputs());
    state->statistics = BatchStatistics(state->loss);
    // Where parts differ in size, this makes the average over the workers the mean over the batch.
    if (options.batch % options.workers != 0) {
      const auto count = static_cast<double>(state->batches.count());
      state->loss = state->loss * (count * options.workers / options.batch);
    }
    return state;
  }

  Optimizer& optimizer;
  Schedule schedule;
  Batches batches;
  Index statistics_examples;
  Progress progress;
  Var loss;
  BatchStatistics statistics;
  /// The step after which they were last fitted, and whether that was to the moving averages.
  std::pair<Index, bool> fitted{-1, false};
};

Trainer::Trainer(const nn::Layer& model, Optimizer& optimizer, Dataset data,
                 const TrainOptions& options) {
  const Index classes = data.classes;
  state_ = State::make(optimizer, loadable(std::move(data)), options, [&](const auto& batch) {
    const Var logits = logits_of(model, batch[0], classes);
    return options.loss ? mean(options.loss(logits, batch[1])) : cross_entropy(logits, batch[1]);
  });
}

Trainer::Trainer(const BatchLoss& loss, Optimizer& optimizer, TensorDataset data,
                 const TrainOptions& options) {
  require(!options.loss, "TrainOptions::loss is for a Dataset, and this trainer has a BatchLoss");
  state_ = State::make(optimizer, loadable(std::move(data)), options,
                       [&](const auto& batch) { return mean_of(loss, batch); });
}

Trainer::Trainer(Trainer&&) noexcept = default;
Trainer& Trainer::operator=(Trainer&&) noexcept = default;
Trainer::~Trainer() = default;

const Progress& Trainer::progress() const { return state_->progress; }

bool Trainer::done() const { return progress().step >= progress().steps; }

bool Trainer::at_end_of_epoch() const {
  return done() || (progress().step > 0 && progress().step % state_->batches.steps_an_epoch() == 0);
}

Program Trainer::program() const { return state_->optimizer.program(state_->loss); }

void Trainer::step() {
  const Stopwatch stopwatch;
  auto& [optimizer, schedule, batches, examples, progress, loss, statistics, fitted] = *state_;
  require(!done(), "the trainer has taken all of its {} steps", progress.steps);
  const GradientExchange& exchange = optimizer.exchange();
  require(!exchange.finish || exchange.worker == batches.worker(),
          "the optimiser's exchange is that of worker {}, but the trainer takes the examples of "
          "worker {}; set TrainOptions::worker and workers",
          exchange.worker, batches.worker());
  batches.loader().load(batches.draws(progress.step));
  if (progress.step + 1 < progress.steps) batches.loader().expect(batches.draws(progress.step + 1));
  if (schedule) optimizer.set_rate(schedule(progress.step));
  try {
    progress.loss = optimizer.step(loss);
  } catch (const Diverged& error) {
    fail<Diverged>("training diverged at step {}: {}; try a lower learning rate", progress.step + 1,
                   error.what());
  }
  progress.epoch = progress.step++ / batches.steps_an_epoch() + 1;
  progress.seconds += stopwatch.seconds();
  if (done()) fit_statistics();
}

void Trainer::fit_statistics() {
  const Index examples = state_->statistics_examples * (done() ? 8 : 1);
  const std::pair weights{progress().step, state_->optimizer.uses_ema()};
  if (state_->statistics.empty() || state_->fitted == weights) return;
  // The two arenas take turns, so the allocator must not keep one beside the other.
  program().release();
  release_cached_memory();
  Batches& batches = state_->batches;
  state_->statistics.fit(batches.loader(), batches.sample(examples), batches.count());
  release_cached_memory();
  state_->fitted = weights;
}

void Trainer::run(const TrainCallbacks& callbacks) {
  while (!done()) {
    step();
    if (callbacks.after_step) callbacks.after_step(progress());
    if (!at_end_of_epoch() || !callbacks.after_epoch) continue;
    fit_statistics();
    callbacks.after_epoch(progress());
  }
}

}  // namespace gradine
