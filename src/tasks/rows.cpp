#include "tasks/rows.h"

#include <fmt/ranges.h>
#include <gradine/io/text.h>

#include <algorithm>
#include <cmath>

namespace gradine::tasks {
namespace {

void add_figures(const std::vector<Figure>& figures, JsonObject& object) {
  for (const auto& [name, value, is_count] : figures) {
    object[name] = is_count ? JsonObject(std::llround(value)) : JsonObject(value);
  }
}

/// In a table. With one label for a picture, a class's accuracy is its recall.
std::string columns_of(const std::vector<Figure>& figures, std::string (*text_of)(const Figure&)) {
  std::string line;
  for (const Figure& figure : figures) {
    if (figure.name == "recall" && figures[0].name == "accuracy") continue;
    line += fmt::format(
        "{:>{}}  ", text_of(figure),
        std::max<std::size_t>(title_of(figure).size(), 7) + (figure.name == "pixels" ? 3 : 0));
  }
  return line;
}

void add_classes(const Prediction& prediction, const std::vector<std::string>& names,
                 JsonObject& object) {
  const std::vector<Guess>& guesses = prediction.guesses;
  if (prediction.task == Task::classify) {
    object["class"] = guesses.empty() ? JsonObject() : JsonObject(names.at(guesses[0].label));
    object["probability"] = guesses.empty() ? JsonObject() : JsonObject(guesses[0].score);
  }
  const char* const scores = prediction.task == Task::classify ? "probabilities" : "shares";
  object["classes"] = JsonObject::array();
  object[scores] = JsonObject::array();
  for (const Guess& guess : guesses) {
    object["classes"].push_back(names.at(guess.label));
    object[scores].push_back(guess.score);
  }
}

void add_boxes(const Prediction& prediction, const std::vector<std::string>& names,
               JsonObject& object) {
  JsonObject& boxes = object["boxes"] = JsonObject::array();
  for (const auto& [label, score, box] : prediction.guesses) {
    boxes.push_back(
        {{"class", names.at(label)}, {"score", score}, {"box", {box.x1, box.y1, box.x2, box.y2}}});
  }
}

/// Each class with its probability or its share, or with the number of its objects.
std::string describe_guesses(const Prediction& prediction, const std::vector<std::string>& names) {
  std::vector<std::string> parts;
  std::map<std::int64_t, std::int64_t> counts;
  for (const Guess& guess : prediction.guesses) {
    ++counts[guess.label];
    parts.push_back(fmt::format("{} {:.1f}%", names.at(guess.label), 100 * guess.score));
  }
  if (prediction.task == Task::detect) {
    parts.clear();
    for (const auto& [label, count] : counts)
      parts.push_back(fmt::format("{} {}", count, names[label]));
  }
  return parts.empty() ? "nothing" : fmt::to_string(fmt::join(parts, ", "));
}

}  // namespace

Row make_row(std::string text, const JsonObject& object) {
  return {std::move(text),
          io::printable(object.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace))};
}

std::string title_of(const Figure& figure) {
  static const std::map<std::string, std::string> titles{{"map", "AP"},
                                                         {"map50", "AP50"},
                                                         {"ap", "AP"},
                                                         {"ap50", "AP50"},
                                                         {"miou", "mean IoU"},
                                                         {"iou", "IoU"},
                                                         {"pixel_accuracy", "pixel accuracy"},
                                                         {"f1", "F1"}};
  return titles.contains(figure.name) ? titles.at(figure.name) : figure.name;
}

std::string value_of(const Figure& figure) {
  return figure.is_count ? fmt::format("{:.0f}", figure.value)
                         : fmt::format("{:.2f}%", 100 * figure.value);
}

std::string describe_figures(const std::vector<Figure>& figures) {
  std::string text;
  for (const Figure& figure : figures)
    text += fmt::format("{}{} {}", text.empty() ? "" : ", ", title_of(figure), value_of(figure));
  return text;
}

double Scores::operator[](std::string_view name) const {
  const auto found = std::ranges::find(figures, name, &Figure::name);
  if (found != figures.end()) return found->value;
  throw InvalidArgument(fmt::format("the scores have no figure '{}'", name));
}

Row row_of(const Epoch& epoch) {
  const Progress& progress = epoch.end.progress;
  JsonObject object{{"epoch", progress.epoch}, {"steps", progress.step}};
  add_figures(epoch.scores.figures, object);
  object.update({{"loss", epoch.scores.loss},
                 {"held_out", epoch.is_held_out},
                 {"seconds_per_step", epoch.end.seconds},
                 {"training_loss", progress.loss},
                 {"best_epoch", epoch.best_epoch}});
  if (!epoch.weights_by_rank.empty()) object["weights_by_rank"] = epoch.weights_by_rank;
  return make_row(
      fmt::format("epoch {}/{}: {} {}, loss {:.4g}, {:.1f} ms a step, {:.1f} s so far",
                  progress.epoch, progress.epochs, epoch.is_held_out ? "held-out" : "training",
                  describe_figures(epoch.scores.figures), epoch.scores.loss,
                  1e3 * epoch.end.seconds, progress.seconds),
      object);
}

std::vector<Row> rows_of(const Scores& scores) {
  std::vector<Row> rows;
  for (const auto& [name, figures] : scores.classes) {
    if (rows.empty()) rows.push_back({columns_of(figures, title_of) + "class"});
    JsonObject object{{"class", name}};
    add_figures(figures, object);
    rows.push_back(make_row(columns_of(figures, value_of) + io::printable(name), object));
  }
  JsonObject object;
  add_figures(scores.figures, object);
  object.update({{"loss", scores.loss},
                 {"examples", scores.examples},
                 {"skipped", scores.skipped},
                 {"trained_on", scores.trained_on}});
  rows.push_back(
      make_row(fmt::format("{} on {} examples, loss {:.4g}", describe_figures(scores.figures),
                           scores.examples, scores.loss),
               object));
  return rows;
}

Row row_of(const Prediction& prediction, const std::vector<std::string>& classes) {
  JsonObject object{{"file", io::as_utf8(prediction.file.string())}};
  (prediction.task == Task::detect ? add_boxes : add_classes)(prediction, classes, object);
  if (!prediction.out.empty()) object["out"] = io::as_utf8(prediction.out.string());
  return make_row(io::printable(prediction.file.string()) + ": " +
                      io::printable(describe_guesses(prediction, classes)),
                  object);
}

std::string as_size(double bytes) {
  constexpr std::array kUnits{"kB", "MB", "GB", "TB", "PB"};
  std::size_t unit = 0;
  for (bytes /= 1000; bytes >= 1000 && unit + 1 < kUnits.size(); ++unit) bytes /= 1000;
  return fmt::format("{:.1f} {}", bytes, kUnits[unit]);
}

}  // namespace gradine::tasks
