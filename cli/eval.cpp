// The command that judges a classifier on labelled data.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "examples.h"
#include "output.h"
#include "summary.h"

namespace gradine::cli {
namespace {

Data open_exam(const Common& common, const EvalFlags& flags, Network& network) {
  const Source source = source_of(flags.data);
  if (source == Source::synthetic) throw UsageError("--data synthetic is only for timing `train`");
  if (source == Source::idx) {
    Data data = read_idx_data(flags.data, flags.input);
    network.read_account(flags.input, data.idx.train.shape, data.name);
    require_settled(network.file, network.account);
    scale_by_own_statistics(data, network.account);
    return data;
  }
  network.read_account(flags.input);
  require_settled(network.file, network.account);
  about(network.file, [&] { return network.account.preprocessing(); });
  return read_picture_data(
      flags.data, {.validation_share = 0, .validation_only = true, .context = common.context},
      true);
}

/// The network's number for each of the data's classes. It must know them all.
std::vector<std::int64_t> known_classes(const Network& network, const Data& data) {
  std::vector<std::int64_t> numbers = data.classes_in(network.account);
  const auto unknown = std::ranges::find(numbers, -1);
  if (unknown == numbers.end()) return numbers;
  if (network.account.classes.origin == io::Origin::assumed) {
    throw FileError(fmt::format("{}: has {} classes, but {} has {}, and no names for them",
                                data.name, data.classes.size(), network.file,
                                network.account.classes.value.size()));
  }
  throw FileError(fmt::format("{}: has the class '{}', which {} does not know", data.name,
                              data.classes[unknown - numbers.begin()], network.file));
}

/// Returns how many examples it has taken out of this split.
std::int64_t leave_out_trained(const Network& network, Data& data, Split split) {
  const auto is_trained = [&](const io::SurveyedImage& image) {
    return network.trained_on.contains(image.fingerprint);
  };
  auto& images = split == Split::train ? data.folder.train : data.folder.validation;
  const bool is_idx_training_set = data.source == Source::idx && split == Split::train &&
                                   data.to_train_on().count_in(network.trained_on) > 0;
  const auto count = static_cast<std::int64_t>(std::erase_if(images, is_trained));
  if (!is_idx_training_set && (count == 0 || !images.empty())) return count;
  throw FileError(
      fmt::format("{}: {} was trained on all of these examples; give others, or --include-trained",
                  data.name, network.file));
}

void print_assumptions(const EvalFlags& flags, const Network& network, const Data& data,
                       std::int64_t left_out) {
  print_account(network.file, network.account, data.source);
  if (network.account.classes.origin == io::Origin::assumed) {
    print_message(fmt::format("{}: its classes are taken by their numbers, or else in their order",
                              data.name));
  }
  if (left_out > 0) {
    print_message(fmt::format("{}: left out {} pictures that {} was trained on", data.name,
                              left_out, network.file));
  }
  if (network.trained_on.size() == 0 && !flags.include_trained && data.source == Source::pictures) {
    print_message(network.file +
                  ": does not record what it was trained on, so nothing is left out");
  }
}

void print_classes(const Common& common, const Metrics& metrics,
                   const std::vector<std::string>& names) {
  print_heading(common, "accuracy  correct  examples  class");
  for (std::size_t i = 0; i < names.size(); ++i) {
    if (metrics.examples[i] == 0) continue;
    const double accuracy = static_cast<double>(metrics.correct[i]) / metrics.examples[i];
    print_result(common,
                 fmt::format("{:7.2f}% {:8} {:9}  {}", 100 * accuracy, metrics.correct[i],
                             metrics.examples[i], io::printable(names[i])),
                 {{"class", names[i]},
                  {"accuracy", accuracy},
                  {"correct", metrics.correct[i]},
                  {"examples", metrics.examples[i]}});
  }
}

}  // namespace

int evaluate_model(const Common& common, const EvalFlags& flags) {
  const Scope scope(common.context);
  Network network(flags.model, {.size = flags.input.size});
  Data data = open_exam(common, flags, network);
  io::ImageClassifier classifier = network.classifier();
  const std::vector<std::int64_t> numbers = known_classes(network, data);
  const bool has_validation = !data.folder.validation.empty() || data.idx.test.size > 0;
  const Split split = has_validation ? Split::validation : Split::train;
  const std::int64_t left_out = flags.include_trained ? 0 : leave_out_trained(network, data, split);

  const Examples exam(dataset_of(data, split, network.account, numbers));
  const Judge judge{classifier, classifier.loss(), std::min(flags.batch, exam.size()),
                    common.context};
  network.program_for(classifier, input(batch_of(judge.batch, network.account.shape.value)),
                      common.context);
  const Metrics metrics = about(flags.model, [&] { return exam.evaluate(judge); });
  if (std::isnan(metrics.loss)) {
    throw FileError(
        fmt::format("{}: gives values that are not finite for {}", flags.model, flags.data));
  }

  print_assumptions(flags, network, data, left_out);
  std::vector<std::string> names = network.account.classes.value;
  if (network.account.classes.origin == io::Origin::assumed) {
    for (std::size_t i = 0; i < numbers.size(); ++i) names[numbers[i]] = data.classes[i];
  }
  print_classes(common, metrics, names);
  const std::int64_t count = examples_in(metrics);
  print_result(common,
               fmt::format("accuracy {:.2f}% on {} examples, loss {:.4g}", 100 * metrics.accuracy,
                           count, metrics.loss),
               {{"accuracy", metrics.accuracy},
                {"loss", metrics.loss},
                {"examples", count},
                {"skipped", std::ssize(data.folder.skipped) + exam.size() - count},
                {"trained_on", left_out}});
  return kDone;
}

}  // namespace gradine::cli
