#include "tasks/run/notes.h"

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>

namespace gradine::tasks {
namespace {

/// Pictures that may have several classes are all under "".
std::map<std::string, Sketch> sketches_by_class(const io::LabelledSet& set) {
  const bool has_one_label = set.kind == io::LabelKind::classes && !set.is_multi_label;
  std::map<std::string, Sketch> sketches;
  for (const auto* const images : {&set.train, &set.validation}) {
    for (const auto& image : *images)
      sketches[has_one_label ? set.classes[image.labels[0]] : ""].add(image.fingerprint);
  }
  return sketches;
}

/// With another value of these, the checkpoint's weights or its step mean something else.
bool is_decisive(std::string_view setting) {
  return setting == "--batch" || setting == "--seed" || setting == "--model" ||
         setting == "the network" || setting == "--task";
}

template <class T>
T from_json(const std::string& file, const std::string& text) {
  try {
    return nlohmann::json::parse(text).get<T>();
  } catch (const nlohmann::json::exception&) {
    throw FileError(file + ": is damaged: its notes make no sense");
  }
}

}  // namespace

Notes notes_on(const Data& data, const std::vector<std::string>& classes, const Sketch& trained) {
  std::map<std::string, std::string> pictures;
  for (const auto& [name, sketch] : sketches_by_class(data.set)) pictures[name] = sketch.text();
  const auto as_json = [](const nlohmann::json& value) {
    return value.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
  };
  return {{"--data", data.identity},
          {kClassesNote, as_json(classes)},
          {kPicturesNote, as_json(pictures)},
          {kTrainedNote, trained.text()},
          {kHeldOutNote, Sketch(data.set.validation).text()}};
}

EarlierRun::EarlierRun(std::string file, io::Position position)
    : file_(std::move(file)), position_(std::move(position)) {
  note("--data");
  if (!position_.notes.contains(kClassesNote)) position_.notes[kFirstVersionNote] = "";
}

bool EarlierRun::began_in_version_1() const { return position_.notes.contains(kFirstVersionNote); }

const std::string& EarlierRun::note(const std::string& name) const {
  const auto found = position_.notes.find(name);
  if (found != position_.notes.end()) return found->second;
  throw FileError(fmt::format("{}: is not from `gradine train`: it has no {}", file_, name));
}

std::int64_t EarlierRun::number(const std::string& name) const {
  const auto value = from_json<double>(file_, note(name));
  if (value >= 1 && value <= 0x1p62) return static_cast<std::int64_t>(value);
  throw FileError(fmt::format("{}: is damaged: its {} is {}", file_, name, value));
}

Sketch EarlierRun::sketch(const std::string& name) const {
  return about(file_, [&] { return Sketch::parse(note(name)); });
}

std::vector<std::string> EarlierRun::classes() const {
  return from_json<std::vector<std::string>>(file_, note(kClassesNote));
}

void EarlierRun::migrate(const TrainFlags& flags, const Data& data) {
  if (position_.notes.contains(kClassesNote)) return;
  Notes added = notes_on(data, data.set.classes, data.to_train_on());
  std::int64_t examples = data.source == Source::idx ? data.idx.train.size : number("--batch");
  if (data.source == Source::pictures) {
    const FirstSplit split = split_of_version_1(flags, data.set);
    if (split.identity != note("--data")) {
      refuse_as_another(
          fmt::format("--data, with its --seed and --val-share, was {}, and is now {}",
                      note("--data"), split.identity));
    }
    added = notes_on(data, split.classes, Sketch(split.train));
    // All else is held out, since what was trained on goes first.
    Sketch all(data.set.train);
    all.add(Sketch(data.set.validation));
    added[kHeldOutNote] = all.text();
    examples = std::ssize(split.train);
  }
  added[kEpochNote] = fmt::to_string(examples / number("--batch"));
  position_.notes.merge(added);
}

std::string EarlierRun::compare_data(const Data& data) const {
  const auto texts = from_json<std::map<std::string, std::string>>(file_, note(kPicturesNote));
  if (texts.empty() || data.source != Source::pictures) {
    if (note("--data") == data.identity) return {};
    refuse_as_another(fmt::format("--data was {}, and is now {}", note("--data"), data.identity));
  }
  const std::vector<std::string> before = classes();
  for (const auto& [some, others, words] : {std::tuple(&before, &data.set.classes, "has lost"),
                                            std::tuple(&data.set.classes, &before, "has gained")}) {
    const std::set<std::string> known(others->begin(), others->end());
    const auto odd = std::ranges::find_if(*some, [&](auto& name) { return !known.contains(name); });
    if (odd != some->end()) refuse_as_another(fmt::format("--data {} the class '{}'", words, *odd));
  }

  Sketch all(data.set.train);
  all.add(Sketch(data.set.validation));
  std::int64_t kept = 0;
  std::int64_t earlier = 0;
  std::int64_t now = 0;
  for (const auto& [name, present] : sketches_by_class(data.set)) {
    const Sketch past =
        about(file_, [&] { return Sketch::parse(texts.contains(name) ? texts.at(name) : ""); });
    const std::int64_t stayed = past.count_in(present);
    if (past.count_in(all) - stayed > stayed) {
      refuse_as_another(fmt::format("--data has most pictures of '{}' in another class", name));
    }
    kept += stayed;
    earlier += past.size();
    now += present.size();
  }
  if (2 * kept < std::max(earlier, now)) {
    refuse_as_another(fmt::format(
        "--data had {} pictures and has {}, of which only {} are the same", earlier, now, kept));
  }
  if (kept == earlier && kept == now) {
    const bool is_same = note("--data") == data.identity || texts.size() > 1 || !texts.contains("");
    return is_same ? ""
                   : file_ + ": --data has the same pictures, but other labels or another split";
  }
  return fmt::format("{}: --data has changed: {} pictures have come and {} have gone", file_,
                     now - kept, earlier - kept);
}

std::vector<std::string> EarlierRun::compare_settings(const Notes& settings) const {
  std::vector<std::string> changes;
  for (const auto& [name, value] : settings) {
    if (!has_note(name) || note(name) == value) continue;
    const std::string change = fmt::format("{} was {}, and is now {}", name, note(name), value);
    if (is_decisive(name)) refuse_as_another(change);
    changes.push_back(file_ + ": " + change);
  }
  return changes;
}

std::int64_t EarlierRun::first_step(const TrainFlags& flags, std::int64_t steps,
                                    std::int64_t steps_an_epoch) const {
  std::int64_t step = position_.step;
  // A run of so many epochs keeps its place in them.
  if (const auto [epochs, rest] = std::div(step, number(kEpochNote));
      !flags.steps && epochs <= steps) {
    step = epochs * steps_an_epoch + std::min(rest, steps_an_epoch - 1);
  }
  if (step <= steps) return step;
  throw FileError(fmt::format("{}: holds step {}, but this run has only {}", file_, step, steps));
}

void EarlierRun::refuse_as_another(const std::string& difference) const {
  throw FileError(fmt::format("{}: is of another run: {}", file_, difference));
}

}  // namespace gradine::tasks
