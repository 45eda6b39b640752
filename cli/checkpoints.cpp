#include "checkpoints.h"

#include <fmt/format.h>
#include <gradine/error.h>
#include <gradine/io/files.h>

#include <algorithm>

#include "output.h"

namespace gradine::cli {
namespace {

/// With another value of these, a step's number no longer says which examples have been seen.
bool decides_position(std::string_view setting) {
  return setting == "--batch" || setting == "--seed" || setting == "--data";
}

}  // namespace

Checkpoints::Checkpoints(const TrainFlags& flags, const Ranks& ranks)
    : flags_(flags), ranks_(ranks) {
  if (!flags.checkpoint || !ranks.leads()) return;
  io::require_writable(*flags.checkpoint);
  if (!std::filesystem::exists(*flags.checkpoint)) return;
  try {
    found_ = io::read_position(*flags.checkpoint);
  } catch (const FileError& error) {
    throw FileError(fmt::format("{}; it is left as it is, so move it or name another --checkpoint",
                                error.what()));
  }
}

std::int64_t Checkpoints::begin(nn::Layer& model, Optimizer& optimizer, Settings settings,
                                std::int64_t steps) {
  settings_ = std::move(settings);
  std::int64_t own = 0;
  for (const auto& [name, value] : settings_) own = digest(value, own);
  if (std::ranges::count(ranks_.gather(own), own) != ranks_.size()) {
    throw InvalidArgument(fmt::format("the ranks differ in their flags or data; rank {} has {}",
                                      ranks_.rank(), settings_.at("--data")));
  }
  std::int64_t step = 0;
  if (found_ && flags_.resume) {
    compare_settings(steps);
    saved_step_ = step = io::load_checkpoint(*flags_.checkpoint, model, optimizer).step;
    print_message(fmt::format("{}: going on from step {} of {}", *flags_.checkpoint, step, steps));
  } else if (found_) {
    print_message(
        fmt::format("{}: holds step {} of an earlier run, and without --resume it will "
                    "be replaced",
                    *flags_.checkpoint, found_->step));
  } else if (flags_.resume && ranks_.leads()) {
    print_message(*flags_.checkpoint + ": is not there yet, so the run starts at its beginning");
  }
  share_state(model, optimizer, step);
  return step;
}

void Checkpoints::compare_settings(std::int64_t steps) const {
  const std::string& file = *flags_.checkpoint;
  if (found_->step > steps) {
    throw FileError(
        fmt::format("{}: holds step {}, but this run has only {}", file, found_->step, steps));
  }
  std::vector<std::string> changes;
  for (const auto& [name, value] : settings_) {
    const auto before = found_->notes.find(name);
    if (before == found_->notes.end()) {
      throw FileError(fmt::format("{}: is not from `gradine train`: it has no {}", file, name));
    }
    if (before->second == value) continue;
    changes.push_back(fmt::format("{} was {}, and is now {}", name, before->second, value));
    if (decides_position(name)) throw FileError(file + ": is of another run: " + changes.back());
  }
  for (const std::string& change : changes) print_message(fmt::format("{}: {}", file, change));
}

void Checkpoints::share_state(nn::Layer& model, Optimizer& optimizer, std::int64_t& step) const {
  if (ranks_.size() == 1) return;
  Optimizer::Counters counters = optimizer.counters();
  for (std::int64_t* const count : {&step, &counters.steps, &counters.clean_steps}) {
    ranks_.share(Tensor::wrap(count, {}));
  }
  ranks_.share(Tensor::wrap(&counters.loss_scale, {}));
  optimizer.set_counters(counters);
  for (const auto& [name, var] : model.state()) ranks_.share(var.mutable_storage());
  for (const Var& parameter : optimizer.parameters()) {
    for (const Tensor& average : optimizer.averages(parameter)) ranks_.share(average);
  }
}

void Checkpoints::save(const nn::Layer& model, const Optimizer& optimizer, std::int64_t step) {
  if (!flags_.checkpoint || !ranks_.leads() || saved_step_ == step) return;
  io::save_checkpoint(*flags_.checkpoint, model, optimizer, {step, settings_});
  saved_step_ = step;
}

std::string Checkpoints::whereabouts() const {
  if (!flags_.checkpoint || !ranks_.leads()) return "";
  if (!saved_step_) return fmt::format(" ({} was not written)", *flags_.checkpoint);
  return fmt::format(" ({} holds step {})", *flags_.checkpoint, *saved_step_);
}

}  // namespace gradine::cli
