#include "network.h"

#include <fmt/format.h>

#include <algorithm>

#include "budget.h"
#include "progress_bar.h"

namespace gradine::cli {

io::OnnxModel open_model(const std::string& name, io::ModelOptions options) {
  DownloadBar bar(name);
  options.on_download = [&](const io::Download& download) { bar.update(download); };
  return io::read_model(name, options);
}

Network::Network(const std::string& path, const io::ModelOptions& options)
    : file(path), model(open_model(path, options)) {
  model.set_training(false);
  if (!model.metadata.contains(kTrainedOnKey)) return;
  trained_on = about(file, [&] { return Sketch::parse(model.metadata[kTrainedOnKey]); });
}

void Network::read_account(const io::InputOptions& options) {
  account = about(file, [&] { return io::account_of(model, options); });
}

void Network::read_account(io::InputOptions options, const Shape& example,
                           const std::string& data) {
  const Shape declared = model.input_shape();
  if (std::ranges::count(declared, -1) > 0) options.size = {example[1], example[2]};
  read_account(options);
  if (account.shape.value == example) return;
  throw FileError(fmt::format(
      "{}: takes examples of {}, but {} has {}; only a folder of pictures (--data DIR) is resized",
      file, to_string(declared), data, to_string(example)));
}

io::ImageClassifier Network::classifier() const {
  if (account.head.value.empty() && account.head.origin == io::Origin::graph) {
    throw Unsupported(fmt::format(
        "{}: is no classifier: it gives features of shape {}; `gradine train` adds a head to it",
        file, to_string(account.output)));
  }
  io::ImageClassifier layer(model, account);
  layer.set_training(false);
  return layer;
}

Program Network::program_for(const io::ImageClassifier& classifier, const Var& x,
                             const Context& context) const {
  Program program = about(file, [&] { return Program({classifier.probabilities(classifier(x))}); });
  if (context.device == Device::cpu) {
    require_memory(program.planned_bytes() + bytes_of({x}) + bytes_of(model),
                   fmt::format("{} on an input of {}", file, to_string(x.shape())));
  }
  return program;
}

void require_settled(const std::string& file, const io::ModelAccount& account) {
  if (account.layout.origin == io::Origin::ambiguous) {
    throw Unsupported(file +
                      ": its graph does not tell whether the channels come first or last; give "
                      "--layout nchw or --layout nhwc");
  }
  if (account.scaling.origin == io::Origin::ambiguous) {
    throw Unsupported(
        file +
        ": it scales its own input, but its graph does not tell from what range; give "
        "--mean 0 --std 1 for 0 to 1, --mean 0 --std 1/255 for 0 to 255, or --mean "
        "0.5 --std 0.5 for -1 to 1");
  }
  const auto check = [&](const char* flag, const std::vector<double>& values) {
    const std::int64_t channels = account.shape.value[0];
    if (values.size() <= 1 || std::ssize(values) == channels) return;
    throw UsageError(fmt::format("{} has {} numbers, expected {}", flag, values.size(),
                                 channels == 1 ? "one for grey pictures" : "one or three"));
  };
  check("--mean", account.scaling.value.mean);
  check("--std", account.scaling.value.deviation);
}

std::vector<std::string> numbered(std::int64_t count) {
  std::vector<std::string> names(count);
  for (std::int64_t i = 0; i < count; ++i) names[i] = std::to_string(i);
  return names;
}

Shape batch_of(std::int64_t batch, const Shape& example) {
  Shape shape{batch};
  for (const std::int64_t extent : example) shape.push_back(extent);
  return shape;
}

}  // namespace gradine::cli
