#include "tasks/run/checkpoints.h"

#include <fmt/format.h>
#include <gradine/io/files.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "tasks/budget.h"
#include "tasks/destinations.h"
#include "tasks/digest.h"

namespace gradine::tasks {
namespace {

/// Where --resume goes on from, if the file is there.
std::optional<io::Position> position_to_resume(const TrainFlags& flags) {
  const std::string& file = *flags.checkpoint;
  io::require_writable(file);
  if (!std::filesystem::exists(file)) return {};
  io::Position position;
  try {
    position = io::read_position(file);
  } catch (const FileError& error) {
    throw FileError(fmt::format("{}; it is left as it is, so move it or name another --checkpoint",
                                error.what()));
  }
  if (flags.resume) return position;
  if (flags.overwrite) return {};
  throw FileError(
      fmt::format("{}: holds step {} of an earlier run; add --resume to go on from there, or "
                  "--overwrite to replace it",
                  file, position.step));
}

/// Gives all ranks what rank 0 has.
void share_position(const Ranks& ranks, std::optional<io::Position>& position) {
  if (ranks.size() == 1) return;
  std::string text = position ? nlohmann::json{position->step, position->notes}.dump() : "";
  text.resize(ranks.gather(std::ssize(text))[0]);
  if (text.empty()) return;
  ranks.share(Tensor::wrap(static_cast<void*>(text.data()), Spec({std::ssize(text)}, DType::u8)));
  const auto both = nlohmann::json::parse(text);
  position = {both[0], both[1]};
}

}  // namespace

Checkpoints::Checkpoints(const TrainFlags& flags, const Ranks& ranks, const Listener& listener)
    : flags_(flags), ranks_(ranks), listener_(listener) {
  if (!flags.checkpoint) return;
  std::optional<io::Position> position;
  if (ranks.leads()) {
    file_ = flags.checkpoint;
    position = position_to_resume(flags);
  }
  share_position(ranks, position);
  if (position) earlier_.emplace(*flags.checkpoint, std::move(*position));
}

void Checkpoints::begin(Learner& learner, Optimizer& optimizer, History& history, Notes notes,
                        std::int64_t first_step) {
  learner_ = &learner;
  optimizer_ = &optimizer;
  history_ = &history;
  notes_ = std::move(notes);
  std::int64_t own = 0;
  for (const auto& [name, value] : notes_) own = digest(value, own);
  if (std::ranges::count(ranks_.gather(own), own) != ranks_.size()) {
    throw InvalidArgument(fmt::format("the ranks differ in their flags or data; rank {} has {}",
                                      ranks_.rank(), notes_.at("--data")));
  }
  if (file_) {
    // The state, the network as ONNX, and the optimiser's averages.
    const std::vector<Var>& parameters = optimizer.parameters();
    const double bytes = 2 * bytes_of(learner.layer()) +
                         bytes_of(parameters) * (optimizer.averages(parameters[0]).size() +
                                                 (optimizer.options().ema_decay > 0 ? 1 : 0));
    io::require_writable(*file_, static_cast<std::uint64_t>(bytes));
  }
  if (file_ && earlier_) {
    io::load_checkpoint(*file_, learner.layer(), optimizer);
    if (history.has_best()) history.network = io::read_network(*file_);
    saved_step_ = first_step;
  }
  share_state();
}

void Checkpoints::share_state() const {
  if (ranks_.size() == 1) return;
  Optimizer::Counters counters = optimizer_->counters();
  for (std::int64_t* const count : {&counters.steps, &counters.clean_steps}) {
    ranks_.share(Tensor::wrap(count, {}));
  }
  ranks_.share(Tensor::wrap(&counters.loss_scale, {}));
  optimizer_->set_counters(counters);
  for (const auto& [name, var] : learner_->layer().state()) ranks_.share(var.mutable_storage());
  for (const Var& parameter : optimizer_->parameters()) {
    for (const Tensor& average : optimizer_->averages(parameter)) ranks_.share(average);
    Optimizer::Record record = optimizer_->record(parameter);
    if (ranks_.gather(record.ema ? 1 : 0)[0] == 0) continue;
    if (!record.ema) record.ema = Tensor::zeros(optimizer_->averages(parameter)[0].spec());
    ranks_.share(record.ema);
    optimizer_->set_record(parameter, record);
  }
}

void Checkpoints::write(const std::string& file, std::int64_t step) const {
  io::Position position{step, notes_};
  position.notes[kHistoryNote] = history_->text();
  const std::vector<std::byte> present =
      history_->network_serves(step) ? std::vector<std::byte>() : learner_->serialize();
  io::save_checkpoint(file, learner_->layer(), *optimizer_, position,
                      present.empty() ? history_->network : present);
}

void Checkpoints::save(std::int64_t step) {
  if (!file_) return;
  try {
    write(*file_, step);
    saved_step_ = step;
    failed_ = false;
  } catch (const FileError& error) {
    say(listener_, "{}", error.what());
    failed_ = true;
  }
}

void Checkpoints::save_last(std::int64_t step) {
  if (!file_ && flags_.out && ranks_.leads()) file_ = unused_name(*flags_.out + ".checkpoint");
  if (!file_) return;
  std::string latest;
  try {
    write_or_rescue(*file_, [&](const std::string& file) { write(latest = file, step); });
    saved_step_ = step;
  } catch (const io::Rescued& error) {
    say(listener_, "{}", error.what());
    if (latest == *file_) return;
    file_ = latest;
    saved_step_ = step;
  } catch (const FileError& error) {
    say(listener_, "{}", error.what());
  }
}

std::string Checkpoints::whereabouts() const {
  if (!file_) return "";
  if (!saved_step_) return fmt::format(" ({} was not written)", *file_);
  if (file_ == flags_.checkpoint) return fmt::format(" ({} holds step {})", *file_, *saved_step_);
  return fmt::format(" ({0} holds step {1}; to go on, give --checkpoint {0} --resume)", *file_,
                     *saved_step_);
}

}  // namespace gradine::tasks
