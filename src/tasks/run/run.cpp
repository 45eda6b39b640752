#include "tasks/run/run.h"

#include <algorithm>
#include <chrono>
#include <cmath>

#include "tasks/digest.h"

namespace gradine::tasks {
namespace {

/// The time of a step. The first is left out once there are others: it touches all memory anew.
class Pace {
 public:
  void count(const Progress& progress) {
    if (++steps_ == 1) first_ = progress.seconds;
    all_ = progress.seconds;
  }
  double seconds() const { return steps_ > 1 ? (all_ - first_) / (steps_ - 1) : first_; }
  /// With all that comes between the steps.
  double minutes_so_far() const {
    return std::chrono::duration<double, std::ratio<60>>(std::chrono::steady_clock::now() - start_)
        .count();
  }

 private:
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  std::int64_t steps_ = 0;
  double first_ = 0;
  double all_ = 0;
};

/// Puts the moving averages in the model while it lives, if there are any.
class AveragedWeights {
 public:
  explicit AveragedWeights(Optimizer& optimizer) : optimizer_(optimizer) {
    if (optimizer.options().ema_decay > 0) optimizer.use_ema();
  }
  AveragedWeights(const AveragedWeights&) = delete;
  AveragedWeights& operator=(const AveragedWeights&) = delete;
  ~AveragedWeights() { optimizer_.use_ema(false); }

 private:
  Optimizer& optimizer_;
};

/// The greatest of the ranks' values.
std::int64_t agreed(const Ranks& ranks, std::int64_t own) {
  return ranks.size() == 1 ? own : std::ranges::max(ranks.gather(own));
}

/// The same on all ranks, whichever of them got a signal.
int agreed_interrupt(const Run& run) {
  return static_cast<int>(agreed(run.ranks, run.listener.interrupt()));
}

/// Each rank takes a part of the data. There is no result after a signal, or if one has failed.
std::optional<Tally> judge_together(const Run& run) {
  const Ranks& ranks = run.ranks;
  std::optional<Tally> own;
  try {
    own = run.exam.judge(run.batch / ranks.size(), run.flags.context, run.listener,
                         {ranks.rank(), ranks.size()});
  } catch (const Interrupted&) {  // NOLINT(bugprone-empty-catch): it counts as a failure.
  } catch (const std::exception& error) {
    run.exam.report_gone(run.listener);
    say(run.listener, "the evaluation has failed, and the run goes on: {}", error.what());
  }
  if (agreed(ranks, own ? 0 : 1) != 0) return {};
  if (ranks.size() == 1) return own;
  Tally all;
  for (const std::vector<double>& part : ranks.gather(own->flat())) all.add(part);
  return all;
}

/// Gives all ranks the parameters of rank 0. Returns a digest of those that each had before.
std::vector<std::string> unite_parameters(const Run& run) {
  if (run.ranks.size() == 1) return {};
  std::int64_t own = 0;
  for (const Var& parameter : run.optimizer.parameters()) own = digest(parameter, own);
  std::vector<std::string> digests;
  for (const std::int64_t one : run.ranks.gather(own))
    digests.push_back(fmt::format("{:012x}", one));
  for (const Var& parameter : run.optimizer.parameters())
    run.ranks.share(parameter.mutable_storage());
  return digests;
}

/// The same for the rest of the state, since each rank has its own running statistics.
void unite_statistics(const Run& run) {
  if (run.ranks.size() == 1) return;
  const std::vector<nn::NamedVar> state = run.learner.layer().state();
  for (const auto& [name, var] : std::span(state).subspan(run.optimizer.parameters().size()))
    run.ranks.share(var.mutable_storage());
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

/// Makes the present weights those that the run writes.
void serialize(Run& run) {
  if (!run.ranks.leads() || !(run.checkpoints.has_place() || run.flags.report)) return;
  run.history.network = {};
  run.history.network = run.learner.serialize();
}

void keep(Run& run, const Epoch& epoch, const Tally& tally) {
  run.kept = epoch;
  if (run.learner.task() == Task::detect)
    run.learner.network().purpose.threshold = best_threshold(tally);
  serialize(run);
}

/// Judges the model, and keeps it if it is the best. There is no epoch after a signal or a failure.
std::optional<Epoch> judge_epoch(Run& run, const Pace& pace) {
  const std::vector<std::string> digests = unite_parameters(run);
  // Free the training arena before anything else is allocated.
  run.trainer.program().release();
  release_cached_memory();
  const AveragedWeights averaged(run.optimizer);
  run.trainer.fit_statistics();
  unite_statistics(run);
  const std::optional<Tally> tally = judge_together(run);
  release_cached_memory();
  if (agreed_interrupt(run) != 0) return {};
  const Progress& progress = run.trainer.progress();
  if ((tally && !std::isfinite(tally->loss)) || !is_finite(run.learner.layer())) {
    throw Diverged(
        fmt::format("training diverged at step {}: the model's loss or state is not finite; try a "
                    "lower learning rate",
                    progress.step));
  }
  run.lacks_result = !tally;
  if (!tally) {
    // The run must still have something to write, in case no later evaluation succeeds.
    if (!run.history.network_serves(progress.step)) serialize(run);
    return {};
  }
  Epoch epoch{{progress, run.batch, pace.seconds()},
              run.learner.model().scores(*tally),
              &run.exam != &run.examples,
              0,
              digests};
  if (run.history.add(epoch)) keep(run, epoch, *tally);
  return epoch;
}

void end_epoch(Run& run, const Pace& pace) {
  const std::int64_t step = run.trainer.progress().step;
  // What is judged in the middle of an epoch must not change how a resumed run ends.
  const bool is_whole = run.trainer.at_end_of_epoch();
  if (!is_whole) run.checkpoints.save(step);
  const std::optional<Epoch> epoch = judge_epoch(run, pace);
  if (is_whole && (epoch || agreed_interrupt(run) == 0)) run.checkpoints.save(step);
  if (epoch && run.ranks.leads()) run.listener.epoch(*epoch);
}

int take_steps(Run& run) {
  Trainer& trainer = run.trainer;
  const TrainFlags& flags = run.flags;
  Pace pace;
  const auto is_out_of_patience = [&] {
    return flags.patience && run.history.epochs_without_gain() >= *flags.patience;
  };
  // A run that was resumed at its end still reports.
  if (trainer.done() || is_out_of_patience()) end_epoch(run, pace);
  int signal = agreed_interrupt(run);
  bool is_late = false;
  while (!trainer.done() && signal == 0 && !is_late && !is_out_of_patience()) {
    trainer.step();
    pace.count(trainer.progress());
    run.history.count_step(trainer.progress().loss);
    run.examples.report_gone(run.listener);
    if (run.ranks.leads()) run.listener.step({trainer.progress(), run.batch, pace.seconds()});
    is_late =
        flags.minutes && agreed(run.ranks, pace.minutes_so_far() >= *flags.minutes ? 1 : 0) != 0;
    if (is_late || (run.reports_epochs ? trainer.at_end_of_epoch() : trainer.done()))
      end_epoch(run, pace);
    signal = agreed_interrupt(run);
  }
  if (signal == 0 && !trainer.done() && run.ranks.leads()) {
    say(run.listener, "stopped after step {} of {}, by --{}", trainer.progress().step,
        trainer.progress().steps, is_late ? "minutes" : "patience");
  }
  return signal;
}

/// Saves at once, in case the process is killed. If the network in the checkpoint is the present
/// one, it saves again with refitted batch statistics.
void save_early(const Run& run) {
  const std::int64_t step = run.trainer.progress().step;
  const auto save = [&] {
    if (is_finite(run.learner.layer())) run.checkpoints.save_last(step);
  };
  run.examples.report_gone(run.listener);
  if (step == 0 || !run.ranks.leads() || !run.checkpoints.has_place()) return;
  try {
    run.trainer.program().release();
    save();
    if (run.history.network_serves(step)) return;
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

}  // namespace gradine::tasks
