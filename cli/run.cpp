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

/// Each rank takes a part of the data. The result means nothing if a signal has come.
Metrics evaluate_together(const Run& run, const Dataset& all) {
  struct Stopped {};
  const int size = run.ranks.size();
  const std::int64_t first = all.size * run.ranks.rank() / size;
  Dataset part = all;
  part.size = all.size * (run.ranks.rank() + 1) / size - first;
  part.load = [&](std::int64_t index, std::span<float> example) {
    if (pending_interrupt() != 0) throw Stopped();
    return all.load(first + index, example);
  };
  std::array<double, 2> sums{};
  try {
    if (part.size > 0) {
      const Metrics own = evaluate(run.model, part, run.batch / size, run.common.context);
      sums = {std::round(own.accuracy * part.size), own.loss * part.size};
    }
  } catch (const Stopped&) {
    sums = {};
  }
  run.ranks.sum(sums);
  return {sums[0] / all.size, sums[1] / all.size};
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
  for (const auto& [name, var] : run.model.state()) run.ranks.share(var.mutable_storage());
  return digests;
}

/// Saves only what is still good. An infinite running variance gives a finite loss.
void save_if_finite(const Run& run, double loss) {
  const auto is_finite = [](const nn::NamedVar& entry) {
    return std::ranges::all_of(entry.var.read<float>(), [](float x) { return std::isfinite(x); });
  };
  const std::int64_t step = run.trainer.progress().step;
  if (!std::isfinite(loss) || !std::ranges::all_of(run.model.state(), is_finite)) {
    throw Diverged(fmt::format(
        "training diverged at step {}: the model's loss or state is not finite; try a lower "
        "learning rate",
        step));
  }
  run.checkpoints.save(run.model, run.optimizer, step);
}

void end_epoch(const Run& run, double step_seconds) {
  const std::vector<std::string> digests = unite_state(run);
  const bool held_out = run.data.held_out.size > 0;
  // The arenas of training and of evaluation take turns.
  run.trainer.program().release();
  release_cached_memory();
  const Metrics metrics = evaluate_together(run, held_out ? run.data.held_out : run.data.train);
  release_cached_memory();
  if (agreed_interrupt(run.ranks) != 0) return;
  save_if_finite(run, metrics.loss);
  if (!run.ranks.leads()) return;

  const Progress& progress = run.trainer.progress();
  std::vector<Member> members{{"epoch", progress.epoch},      {"steps", progress.step},
                              {"accuracy", metrics.accuracy}, {"loss", metrics.loss},
                              {"held_out", held_out},         {"seconds_per_step", step_seconds}};
  if (!digests.empty()) members.push_back({"weights_by_rank", digests});
  print_result(
      run.common,
      fmt::format("epoch {}/{}: {} accuracy {:.2f}%, loss {:.4g}, {:.1f} ms a step, "
                  "{:.1f} s so far",
                  progress.epoch, progress.epochs, held_out ? "held-out" : "training",
                  100 * metrics.accuracy, metrics.loss, 1e3 * step_seconds, progress.seconds),
      members);
}

}  // namespace

int Run::finish() {
  ProgressBar bar(batch);
  Pace pace;
  // A run that was resumed at its end still reports.
  if (trainer.done()) end_epoch(*this, pace.seconds());
  int signal = agreed_interrupt(ranks);
  while (!trainer.done() && signal == 0) {
    trainer.step();
    pace.count(trainer.progress());
    if (ranks.leads()) bar.update(trainer.progress(), pace.seconds());
    if (reports_epochs ? trainer.at_end_of_epoch() : trainer.done()) {
      bar.clear();
      end_epoch(*this, pace.seconds());
    }
    signal = agreed_interrupt(ranks);
  }
  if (signal != 0 && trainer.progress().step > 0) save_if_finite(*this, 0);
  return signal;
}

}  // namespace gradine::cli
