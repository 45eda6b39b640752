// The commands that use a classifier: eval and predict.
#include <fmt/format.h>
#include <gradine/io/text.h>
#include <gradine/ops/softmax.h>
#include <gradine/program.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "budget.h"
#include "data.h"
#include "output.h"

namespace gradine::cli {
namespace {

/// The probabilities of the classes for a batch `x`. Throws if there is not the memory for them.
Program probabilities_for(const Network& network, const Var& x, const Context& context) {
  Program program = about(network.file, [&] { return Program({softmax(network.model(x))}); });
  if (context.device == Device::cpu) {
    require_memory(program.planned_bytes() + bytes_of({x}) + bytes_of(network.model),
                   fmt::format("{} on an input of {}", network.file, to_string(x.shape())));
  }
  return program;
}

/// The network's number for each of the folder's classes: by name, or for a network that has no
/// names, by order.
std::vector<std::int64_t> match_classes(const Network& network, std::vector<std::string>& names,
                                        const std::vector<std::string>& folders,
                                        const std::string& data) {
  const auto number_of = [&](const std::string& name) {
    return std::ranges::find(names, name) - names.begin();
  };
  const auto unknown = std::ranges::find(folders, std::ssize(names), number_of);
  if (unknown != folders.end() && network.task) {
    throw FileError(fmt::format("{}: has the class '{}', which {} does not know", data, *unknown,
                                network.file));
  }
  if (unknown != folders.end() && folders.size() != names.size()) {
    throw FileError(fmt::format("{}: has {} classes, but {} has {}, and no names for them", data,
                                folders.size(), network.file, names.size()));
  }
  if (unknown != folders.end()) names = folders;
  std::vector<std::int64_t> numbers(folders.size());
  std::ranges::transform(folders, numbers.begin(), number_of);
  return numbers;
}

/// Examples to judge a network by, with the names of the network's classes.
struct Exam {
  Dataset data;
  std::vector<std::string> names;
  std::int64_t skipped = 0;
};

Exam idx_exam(const EvalFlags& flags, const Network& network) {
  const Data data = idx_data(flags.data, flags.pictures, &network);
  return {data.held_out.size > 0 ? data.held_out : data.train,
          network.class_names(data.train.shape, flags.batch)};
}

Exam picture_exam(const EvalFlags& flags, const Network& network, const Context& context) {
  const io::Preprocessing preprocessing = network.preprocessing(flags.pictures);
  std::vector<std::string> names = network.class_names(preprocessing.shape, flags.batch);
  io::ImageFolder folder = io::read_image_folder(
      flags.data, {.validation_share = 0, .validation_only = true, .context = context});
  for (const io::SkippedImage& image : folder.skipped) print_message("skipped " + image.message);
  const auto numbers = match_classes(network, names, folder.classes, flags.data);
  auto& images = folder.validation.empty() ? folder.train : folder.validation;
  for (io::LabelledImage& image : images) image.label = numbers[image.label];
  return {io::image_dataset(std::move(images), std::ssize(names), preprocessing), names,
          std::ssize(folder.skipped)};
}

void print_prediction(const Common& common, const std::string& file,
                      const std::vector<double>& odds, const std::vector<std::string>& names,
                      std::size_t top) {
  std::vector<std::size_t> order(odds.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](std::size_t i) { return std::pair(-odds[i], i); });
  order.resize(std::min(top, order.size()));
  std::vector<std::string> classes;
  std::vector<double> probabilities;
  std::string line = io::printable(file) + ':';
  for (const std::size_t i : order) {
    line += fmt::format("{} {} {:.1f}%", classes.empty() ? "" : ",", io::printable(names[i]),
                        100 * odds[i]);
    classes.push_back(names[i]);
    probabilities.push_back(odds[i]);
  }
  print_result(common, line,
               {{"file", io::as_utf8(file)},
                {"class", classes[0]},
                {"probability", probabilities[0]},
                {"classes", classes},
                {"probabilities", probabilities}});
}

}  // namespace

int evaluate_model(const Common& common, const EvalFlags& flags) {
  const Scope scope(common.context);
  const Source source = source_of(flags.data);
  if (source == Source::synthetic) throw UsageError("--data synthetic is only for timing `train`");
  Network network(flags.model);
  const Exam exam = source == Source::idx ? idx_exam(flags, network)
                                          : picture_exam(flags, network, common.context);
  const std::int64_t batch = std::min(flags.batch, exam.data.size);
  probabilities_for(network, input(batch_of(batch, exam.data.shape)), common.context);
  const Metrics metrics =
      about(flags.model, [&] { return evaluate(network.model, exam.data, batch, common.context); });
  if (std::isnan(metrics.loss)) {
    throw FileError(
        fmt::format("{}: gives values that are not finite for {}", flags.model, flags.data));
  }

  print_heading(common, "accuracy  correct  examples  class");
  for (std::size_t i = 0; i < exam.names.size(); ++i) {
    if (metrics.examples[i] == 0) continue;
    const double accuracy = static_cast<double>(metrics.correct[i]) / metrics.examples[i];
    print_result(common,
                 fmt::format("{:7.2f}% {:8} {:9}  {}", 100 * accuracy, metrics.correct[i],
                             metrics.examples[i], io::printable(exam.names[i])),
                 {{"class", exam.names[i]},
                  {"accuracy", accuracy},
                  {"correct", metrics.correct[i]},
                  {"examples", metrics.examples[i]}});
  }
  print_result(common,
               fmt::format("accuracy {:.2f}% on {} examples, loss {:.4g}", 100 * metrics.accuracy,
                           exam.data.size, metrics.loss),
               {{"accuracy", metrics.accuracy},
                {"loss", metrics.loss},
                {"examples", exam.data.size},
                {"skipped", exam.skipped}});
  return kDone;
}

int predict(const Common& common, const PredictFlags& flags) {
  const Scope scope(common.context);
  Network network(flags.model);
  const io::Preprocessing preprocessing = network.preprocessing(flags.pictures);
  const std::vector<std::string> names = network.class_names(preprocessing.shape, 1);
  const Var x = input(batch_of(1, preprocessing.shape));
  const Program program = probabilities_for(network, x, common.context);

  int status = kDone;
  for (const std::string& file : flags.images) {
    try {
      const Tensor image = io::read_image(file, preprocessing);
      std::copy_n(image.data<float>(), image.count(), x.write<float>().begin());
    } catch (const FileError& error) {
      print_message(error.what());
      status = kFailed;
      continue;
    }
    about(flags.model, [&] { program.run(); });
    const std::vector<double> odds = program.output(0).values();
    if (!std::isfinite(std::accumulate(odds.begin(), odds.end(), 0.0))) {
      throw FileError(
          fmt::format("{}: gives values that are not finite for {}", flags.model, file));
    }
    print_prediction(common, file, odds, names, flags.top);
  }
  return status;
}

}  // namespace gradine::cli
