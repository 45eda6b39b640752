#include <gradine/ops/elementwise.h>
#include <gradine/ops/reduce.h>
#include <gradine/ops/softmax.h>
#include <gradine/trainer.h>

#include <cmath>
#include <numeric>

#include "core/random.h"
#include "core/stopwatch.h"
#include "core/text.h"
#include "train/loader.h"
#include "train/statistics.h"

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

/// It depends on the seed and the epoch alone, so a run can be taken up at any step.
std::vector<Index> shuffled(Index size, std::uint64_t seed, Index epoch) {
  std::vector<Index> order(size);
  std::iota(order.begin(), order.end(), 0);
  Random random(~seed, epoch);
  for (Index i = size - 1; i > 0; --i) std::swap(order[i], order[random.below(i + 1)]);
  return order;
}

void check(const Dataset& data, const TrainOptions& options) {
  check(data, options.batch);
  require(options.batch <= data.size, "the batch is {}, but there are only {} examples",
          options.batch, data.size);
  require(options.steps >= 1, "steps is {}, expected 1 or more", options.steps);
  require(options.first_step >= 0 && options.first_step <= options.steps,
          "first_step is {}, expected 0 to {}", options.first_step, options.steps);
  require(options.workers >= 1 && options.workers <= options.batch,
          "workers is {}, expected 1 to the batch of {}", options.workers, options.batch);
  require(options.worker >= 0 && options.worker < options.workers, "worker is {}, expected 0 to {}",
          options.worker, options.workers - 1);
}

/// Up to `batch` examples in their own order, as they are.
std::vector<Draw> draws_from(Index first, Index batch, const Dataset& data) {
  std::vector<Draw> draws;
  for (Index i = first; i < std::min(first + batch, data.size); ++i) draws.push_back({i});
  return draws;
}

/// This worker's part of each step's batch.
class Batches {
 public:
  Batches(Dataset data, const TrainOptions& options)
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
  State(Optimizer& given, Dataset data, const TrainOptions& options)
      : optimizer(given), schedule(options.schedule), batches(std::move(data), options) {}

  Optimizer& optimizer;
  Schedule schedule;
  Batches batches;
  Progress progress;
  Var loss;
  BatchStatistics statistics;
  /// The step after which they were last fitted.
  Index fitted_step = -1;
};

Trainer::Trainer(const nn::Layer& model, Optimizer& optimizer, Dataset data,
                 const TrainOptions& options) {
  check(data, options);
  const Scope scope(options.context);
  state_ = std::make_unique<State>(optimizer, std::move(data), options);
  Batches& batches = state_->batches;
  state_->progress = {.step = options.first_step,
                      .steps = options.steps,
                      .epoch = ceil_div(options.first_step, batches.steps_an_epoch()),
                      .epochs = ceil_div(options.steps, batches.steps_an_epoch())};
  const Loader& loader = batches.loader();
  const Var logits = logits_of(model, loader.examples(), loader.data());
  state_->statistics = BatchStatistics(logits);
  Var loss = options.loss ? mean(options.loss(logits, loader.labels()))
                          : cross_entropy(logits, loader.labels());
  // Where parts differ in size, this makes the average over the workers the mean over the batch.
  if (options.batch % options.workers != 0) {
    loss = loss * (static_cast<double>(batches.count()) * options.workers / options.batch);
  }
  state_->loss = loss;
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
  auto& [optimizer, schedule, batches, progress, loss, statistics, fitted_step] = *state_;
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
  constexpr Index kExamples = 256;
  constexpr Index kExamplesAtEnd = 2048;
  if (state_->statistics.empty() || state_->fitted_step == progress().step) return;
  // The two arenas take turns, so the allocator must not keep one beside the other.
  program().release();
  release_cached_memory();
  Batches& batches = state_->batches;
  state_->statistics.fit(batches.loader(), batches.sample(done() ? kExamplesAtEnd : kExamples),
                         batches.count());
  release_cached_memory();
  state_->fitted_step = progress().step;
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

Metrics evaluate(nn::Layer& model, const Dataset& data, Index batch, const Context& context,
                 const Loss& loss) {
  check(data, batch);
  batch = std::min(batch, data.size);
  const nn::EvaluationMode mode(model);
  const Scope scope(context);
  Loader loader(data, batch, context);
  std::optional<Program> program;
  const auto compile = [&] {
    const Var logits = logits_of(model, loader.examples(), data);
    const Var total =
        loss ? sum(loss(logits, loader.labels()))
             : cross_entropy(logits, loader.labels(), {.reduction = LossReduction::sum});
    program.emplace(std::vector{logits, total});
    return logits.shape()[1];
  };

  const Index classes = compile();
  Metrics sums{.examples = std::vector<Index>(classes), .correct = std::vector<Index>(classes)};
  for (Index first = 0; first < data.size; first += batch) {
    loader.load(draws_from(first, batch, data));
    loader.expect(draws_from(first + batch, batch, data));
    // A layer may have built the batch size into its expression, so a short batch gets its own.
    if (first + batch > data.size) {
      require(compile() == classes, "the number of the model's outputs depends on the batch size");
    }
    program->run();
    sums.loss += program->output(1).values()[0];
    const std::vector<double> scores = program->output(0).values();
    for (auto row = scores.begin(); const Index label : loader.labels().read<Index>()) {
      require(label >= 0 && label < classes, "a label is {}, expected 0 to {}", label, classes - 1);
      ++sums.examples[label];
      const bool has_nan = std::any_of(row, row + classes, [](double x) { return std::isnan(x); });
      if (!has_nan && std::max_element(row, row + classes) == row + label) ++sums.correct[label];
      row += classes;
    }
  }
  sums.accuracy = std::accumulate(sums.correct.begin(), sums.correct.end(), 0.0) / data.size;
  sums.loss /= data.size;
  return sums;
}

}  // namespace gradine
