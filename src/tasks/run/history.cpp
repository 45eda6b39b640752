#include "tasks/run/history.h"

#include <algorithm>
#include <utility>

#include "tasks/rows.h"

namespace gradine::tasks {
namespace {

/// Of two epochs with the same first figure, that with the lower loss is the better.
std::pair<double, double> merit_of(const Epoch& epoch) {
  return {epoch.scores.figures[0].value, -epoch.scores.loss};
}

[[noreturn]] void refuse_as_damaged() { throw InvalidArgument("its history is damaged"); }

std::int64_t count_in(double value) {
  if (value < 0 || value > 0x1p62) refuse_as_damaged();
  return static_cast<std::int64_t>(value);
}

}  // namespace

std::string History::text() const {
  JsonObject epochs = JsonObject::array();
  for (const auto& [end, scores, is_held_out, best_epoch, weights] : epochs_) {
    JsonObject figures;
    for (const Figure& figure : scores.figures) figures[figure.name] = figure.value;
    epochs.push_back(
        {end.progress.epoch, end.progress.step, end.progress.loss, scores.loss, figures});
  }
  return JsonObject{{"epochs", epochs},
                    {"first", first_},
                    {"best", best_ ? JsonObject(*best_) : JsonObject()},
                    {"loss", {loss_sum_, loss_count_}}}
      .dump();
}

void History::restore(const std::string& text, bool is_comparable) try {
  const JsonObject fields = JsonObject::parse(text, [](int depth, auto, const auto&) {
    if (depth > 4) refuse_as_damaged();
    return true;
  });
  for (const JsonObject& entry : fields.at("epochs")) {
    Epoch& epoch = epochs_.emplace_back();
    epoch.end.progress = {
        .step = count_in(entry.at(1)), .epoch = count_in(entry.at(0)), .loss = entry.at(2)};
    epoch.scores.loss = entry.at(3);
    for (const auto& [name, value] : entry.at(4).items())
      epoch.scores.figures.push_back({name, value});
    if (epoch.scores.figures.empty()) refuse_as_damaged();
  }
  first_ = is_comparable ? std::min<std::size_t>(count_in(fields.at("first")), epochs_.size())
                         : epochs_.size();
  if (const JsonObject& best = fields.at("best");
      is_comparable && !best.is_null() && count_in(best) < std::ssize(epochs_))
    best_ = count_in(best);
  loss_sum_ = fields.at("loss").at(0);
  loss_count_ = count_in(fields.at("loss").at(1));
} catch (const JsonObject::exception&) {
  refuse_as_damaged();
}

void History::count_step(double loss) {
  loss_sum_ += loss;
  ++loss_count_;
}

bool History::add(Epoch& epoch) {
  Progress& progress = epoch.end.progress;
  if (loss_count_ > 0)
    progress.loss =
        std::exchange(loss_sum_, 0) / static_cast<double>(std::exchange(loss_count_, 0));
  if (!epochs_.empty() && epochs_.back().end.progress.step == progress.step) {
    progress.loss = epochs_.back().end.progress.loss;
    epochs_.pop_back();
    first_ = std::min(first_, epochs_.size());
  }
  epochs_.push_back(epoch);
  epochs_.back().scores.classes.clear();
  const bool is_kept = !keeps_best_ || !best_ || merit_of(epoch) >= merit_of(best());
  if (is_kept) best_ = epochs_.size() - 1;
  epoch.best_epoch = best().end.progress.epoch;
  return is_kept;
}

std::int64_t History::epochs_without_gain() const {
  if (first_ == epochs_.size()) return 0;
  return epochs_.end() -
         std::ranges::max_element(epochs_.begin() + first_, epochs_.end(), {}, merit_of) - 1;
}

}  // namespace gradine::tasks
