// The command that judges a model on labelled data.
#include <algorithm>
#include <cmath>

#include "tasks/destinations.h"
#include "tasks/flag_values.h"
#include "tasks/report/report.h"
#include "tasks/summary.h"

namespace gradine::tasks {
namespace {

Data open_exam(const EvalFlags& flags, Network& network, const Listener& listener) {
  const Source source = source_of(flags.data);
  if (source == Source::synthetic) throw UsageError("--data synthetic is only for timing `train`");
  if (source == Source::idx) {
    Data data = read_idx_data(flags.data, flags.input);
    network.read_account(flags.input, data.idx.train.shape, data.name);
    require_settled(network.file, network.account);
    scale_by_own_statistics(data, network.account);
    if (network.purpose.task == Task::classify && !network.purpose.is_multi_label) return data;
    throw FileError(fmt::format("{}: has one class for each example, which is not what {} gives",
                                data.name, network.file));
  }
  network.prepare_for_pictures(flags.input);
  const io::LabelFiles labels(flags.data,
                              {labels_for(network.purpose.task), flags.label_column, flags.split});
  Data data = read_picture_data(
      flags.data, labels,
      {.validation_share = 0, .validation_only = true, .context = flags.context}, listener, true);
  if (!data.set.is_multi_label || network.purpose.is_multi_label) return data;
  throw FileError(fmt::format("{}: has several labels for a picture, but {} gives one", data.name,
                              network.file));
}

/// The network's number for each of the data's classes. It must know all that have examples.
std::vector<std::int64_t> known_classes(const Network& network, const Data& data, Split split) {
  std::vector<std::int64_t> numbers = data.classes_in(network.account);
  const std::vector<std::int64_t> counts = data.counts(split);
  for (std::size_t i = 0; i < numbers.size(); ++i) {
    if (numbers[i] >= 0 || (data.source == Source::pictures && counts[i] == 0)) continue;
    if (network.account.classes.origin == io::Origin::assumed) {
      throw FileError(fmt::format("{}: has {} classes, but {} has {}, and no names for them",
                                  data.name, numbers.size(), network.file,
                                  network.account.classes.value.size()));
    }
    throw FileError(fmt::format("{}: has the class '{}', which {} does not know", data.name,
                                data.set.classes[i], network.file));
  }
  return numbers;
}

/// Returns how many examples it has taken out of this split.
std::int64_t leave_out_trained(const Network& network, Data& data, Split split) {
  const auto is_trained = [&](const io::LabelledPicture& picture) {
    return network.trained_on.contains(picture.fingerprint);
  };
  auto& pictures = split == Split::train ? data.set.train : data.set.validation;
  const bool is_idx_training_set = data.source == Source::idx && split == Split::train &&
                                   data.to_train_on().count_in(network.trained_on) > 0;
  const auto count = static_cast<std::int64_t>(std::erase_if(pictures, is_trained));
  if (!is_idx_training_set && (count == 0 || !pictures.empty())) return count;
  throw FileError(
      fmt::format("{}: {} was trained on all of these examples; give others, or --include-trained",
                  data.name, network.file));
}

std::vector<std::string> assumptions_of(const EvalFlags& flags, const Network& network,
                                        const Data& data, std::int64_t left_out) {
  std::vector<std::string> lines;
  for (const std::string& line : describe_account(network, data.source))
    lines.push_back(fmt::format("{}: {}", network.file, line));
  if (data.set.format != "folders" && !data.set.validation_split.empty()) {
    lines.push_back(fmt::format("{}: its split '{}' is used; --split takes another", data.name,
                                data.set.validation_split));
  }
  if (network.account.classes.origin == io::Origin::assumed) {
    lines.push_back(data.name + ": its classes are taken by their numbers, or else in their order");
  }
  if (left_out > 0)
    lines.push_back(fmt::format("{}: left out {} pictures that {} was trained on", data.name,
                                left_out, network.file));
  if (network.trained_on.size() == 0 && !flags.include_trained && data.source == Source::pictures) {
    lines.push_back(network.file +
                    ": does not record what it was trained on, so nothing is left out");
  }
  return lines;
}

}  // namespace

Scores evaluate(const EvalFlags& flags, const Listener& listener) {
  check_values(flags);
  if (flags.report) check_report(*flags.report);
  const Scope scope(flags.context);
  Network network(flags.model, open_model(flags.model, {.size = flags.input.size}, listener));
  Data data = open_exam(flags, network, listener);
  const std::unique_ptr<Model> model = Model::of(network);
  const bool has_validation =
      !data.set.validation.empty() || (data.idx.test.size > 0 && flags.split != "train");
  const Split split = has_validation ? Split::validation : Split::train;
  const std::vector<std::int64_t> numbers = known_classes(network, data, split);
  const std::int64_t left_out = flags.include_trained ? 0 : leave_out_trained(network, data, split);
  const std::vector<std::string> facts = assumptions_of(flags, network, data, left_out);

  std::vector<std::string>& names = network.account.classes.value;
  for (std::size_t i = 0;
       i < numbers.size() && network.account.classes.origin == io::Origin::assumed; ++i) {
    if (numbers[i] >= 0) names[numbers[i]] = data.set.classes[i];
  }
  (split == Split::train ? data.set.validation : data.set.train).clear();
  for (io::LabelledPicture& picture :
       split == Split::train ? data.set.train : data.set.validation) {
    // Only a crowd can be of a class that the model lacks.
    std::erase_if(picture.objects,
                  [&](const io::Object& object) { return numbers[object.label] < 0; });
  }
  data.renumber(numbers, names);
  const Examples exam = examples_of(data, split, *model);
  const std::int64_t batch =
      std::min(flags.batch.value_or(network.purpose.task == Task::classify ? 32 : 8), exam.size());
  model->program_for(input(batch_of(batch, network.account.shape.value)), flags.context);
  const Tally tally =
      about(flags.model, [&] { return exam.judge(batch, flags.context, listener, {}); });
  if (std::isnan(tally.loss))
    throw FileError(
        fmt::format("{}: gives values that are not finite for {}", flags.model, flags.data));

  for (const std::string& line : facts) say(listener, "{}", line);
  if (flags.report) {
    write_report(*flags.report, {fmt::format("{} on {}", flags.model, flags.data), facts, *model,
                                 exam, !flags.include_trained, tally, flags.context});
  }
  Scores scores = model->scores(tally);
  scores.skipped = std::ssize(data.set.skipped) + exam.size() - scores.examples;
  scores.trained_on = left_out;
  return scores;
}

}  // namespace gradine::tasks
