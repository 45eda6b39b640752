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
  const JsonObject fields = JsonObject::parse(text);
  for (const JsonObject& entry : fields.at("epochs")) {
    Epoch& epoch = epochs_.emplace_back();
    epoch.end.progress = {.step = entry.at(1), .epoch = entry.at(0), .loss = entry.at(2)};
    epoch.scores.loss = entry.at(3);
    for (const auto& [name, value] : entry.at(4).items())
      epoch.scores.figures.push_back({name, value});
    if (epoch.scores.figures.empty()) throw InvalidArgument("its history is damaged");
  }
  first_ = is_comparable ? std::min(fields.at("first").get<std::size_t>(), epochs_.size())
                         : epochs_.size();
  if (const JsonObject& best = fields.at("best");
      is_comparable && !best.is_null() && best.get<std::size_t>() < epochs_.size())
    best_ = best;
  loss_sum_ = fields.at("loss").at(0);
  loss_count_ = fields.at("loss").at(1);
} catch (const JsonObject::exception&) {
  throw InvalidArgument("its history is damaged");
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
