#include "run.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "interrupt.h"
#include "output.h"
#include "progress_bar.h"

namespace gradine::cli {
namespace {

/// The time of a step. The first is left out once there are others: it touches all memory anew.
class Pace {
 public:
  void count(const Progress& progress) {
    if (++steps_ == 1) first_ = progress.seconds;
    all_ = progress.seconds;
  }
  double seconds() const { return steps_ > 1 ? (all_ - first_) / (steps_ - 1) : first_; }

 private:
  std::int64_t steps_ = 0;
  double first_ = 0;
  double all_ = 0;
};

/// The same on all ranks, whichever of them got a signal.
int agreed_interrupt(const Ranks& ranks) {
  if (ranks.size() == 1) return pending_interrupt();
  return static_cast<int>(std::ranges::max(ranks.gather(pending_interrupt())));
}

/// Each rank takes a part of the data. There is no result after a signal, or if one has failed.
std::optional<Metrics> evaluate_together(const Run& run) {
  struct Stopped {};
  const auto stop_at_signal = [] {
    if (pending_interrupt() != 0) throw Stopped();
  };
  enum Sum : std::uint8_t { kExamples, kCorrect, kLoss, kFailures };
  std::array<double, 4> sums{0, 0, 0, 1};
  try {
    const Metrics own =
        run.exam.evaluate(run.judge, run.ranks.rank(), run.ranks.size(), stop_at_signal);
    const auto count = static_cast<double>(examples_in(own));
    sums = {count, std::round(own.accuracy * count), own.loss * count, 0};
  } catch (const Stopped&) {  // NOLINT(bugprone-empty-catch): it counts as a failure.
  } catch (const std::exception& error) {
    print_message(fmt::format("the evaluation has failed, and the run goes on: {}", error.what()));
  }
  run.ranks.sum(sums);
  if (sums[kFailures] > 0) return {};
  return Metrics{sums[kCorrect] / sums[kExamples], sums[kLoss] / sums[kExamples]};
}

/// Gives all ranks the state of rank 0, since each has its own running statistics. Returns a digest
/// of the weights that each had before.
std::vector<std::string> unite_state(const Run& run) {
  if (run.ranks.size() == 1) return {};
  std::int64_t own = 0;
  for (const Var& parameter : run.optimizer.parameters()) {
    const std::span<const float> values = parameter.read<float>();
    own = digest({reinterpret_cast<const char*>(values.data()), values.size_bytes()}, own);
  }
  std::vector<std::string> digests;
  for (const std::int64_t one : run.ranks.gather(own))
    digests.push_back(fmt::format("{:012x}", one));
  for (const auto& [name, var] : run.judge.model.state()) run.ranks.share(var.mutable_storage());
  return digests;
}

/// Only a finite state is saved. The loss does not tell: it is finite at an infinite variance.
bool is_finite(const nn::Layer& model) {
  const auto all_values = [](const Var& var, bool (*holds)(float)) {
    return std::ranges::all_of(var.read<float>(), holds);
  };
  // Among the buffers, a mask may hold minus infinity.
  const auto is_good_state = [&](auto& entry) {
    return all_values(entry.var, [](float x) { return x < INFINITY; });
  };
  const auto is_good_parameter = [&](auto& var) {
    return all_values(var, [](float x) { return std::isfinite(x); });
  };
  return std::ranges::all_of(model.state(), is_good_state) &&
         std::ranges::all_of(model.parameters(), is_good_parameter);
}

void print_epoch(const Run& run, const Metrics& metrics, double step_seconds,
                 const std::vector<std::string>& digests) {
  const bool held_out = run.is_held_out;
  const Progress& progress = run.trainer.progress();
  JsonObject members{{"epoch", progress.epoch},      {"steps", progress.step},
                     {"accuracy", metrics.accuracy}, {"loss", metrics.loss},
                     {"held_out", held_out},         {"seconds_per_step", step_seconds}};
  if (!digests.empty()) members["weights_by_rank"] = digests;
  print_result(
      run.common,
      fmt::format("epoch {}/{}: {} accuracy {:.2f}%, loss {:.4g}, {:.1f} ms a step, "
                  "{:.1f} s so far",
                  progress.epoch, progress.epochs, held_out ? "held-out" : "training",
                  100 * metrics.accuracy, metrics.loss, 1e3 * step_seconds, progress.seconds),
      members);
}

void end_epoch(Run& run, double step_seconds) {
  run.trainer.fit_statistics();
  const std::vector<std::string> digests = unite_state(run);
  // Free the training arena before evaluation allocates its own. `fit_statistics` does so only for
  // a model with batch norm.
  run.trainer.program().release();
  release_cached_memory();
  const std::optional<Metrics> metrics = evaluate_together(run);
  release_cached_memory();
  if (agreed_interrupt(run.ranks) != 0) return;
  const std::int64_t step = run.trainer.progress().step;
  if ((metrics && !std::isfinite(metrics->loss)) || !is_finite(run.judge.model)) {
    throw Diverged(fmt::format(
        "training diverged at step {}: the model's loss or state is not finite; try a lower "
        "learning rate",
        step));
  }
  run.checkpoints.save(step);
  run.lacks_result = !metrics;
  if (metrics && run.ranks.leads()) print_epoch(run, *metrics, step_seconds, digests);
}

int take_steps(Run& run) {
  Trainer& trainer = run.trainer;
  ProgressBar bar(run.batch);
  Pace pace;
  // A run that was resumed at its end still reports.
  if (trainer.done()) end_epoch(run, pace.seconds());
  int signal = agreed_interrupt(run.ranks);
  while (!trainer.done() && signal == 0) {
    trainer.step();
    pace.count(trainer.progress());
    if (run.ranks.leads()) bar.update(trainer.progress(), pace.seconds());
    if (run.reports_epochs ? trainer.at_end_of_epoch() : trainer.done()) {
      bar.clear();
      end_epoch(run, pace.seconds());
    }
    signal = agreed_interrupt(run.ranks);
  }
  return signal;
}

/// Saves twice: at once, in case the process is killed, and again with refitted batch statistics.
void save_early(const Run& run) {
  const std::int64_t step = run.trainer.progress().step;
  const auto save = [&] {
    if (is_finite(run.judge.model)) run.checkpoints.save_last(step);
  };
  if (step == 0 || !run.ranks.leads() || !run.checkpoints.has_place()) return;
  try {
    run.trainer.program().release();
    save();
    run.trainer.fit_statistics();
    save();
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the first cause is reported.
  }
}

}  // namespace

int Run::finish() {
  try {
    const int signal = take_steps(*this);
    if (signal != 0) save_early(*this);
    return signal;
  } catch (const Diverged&) {
    throw;
  } catch (const std::exception&) {
    save_early(*this);
    throw;
  }
}

}  // namespace gradine::cli
