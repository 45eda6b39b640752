#include "tasks/models/network.h"

#include <algorithm>

#include "tasks/data/data.h"

namespace gradine::tasks {
namespace {

/// The key of a model's metadata for the sketch of the pictures that it was trained on.
constexpr const char* kTrainedOnKey = "gradine.trained_on";

/// The places of logits [N, queries, classes] and boxes [N, queries, 4] among the outputs.
std::optional<std::pair<std::size_t, std::size_t>> find_queries(
    const std::vector<Var>& outputs, const std::vector<io::OutputName>& names) {
  std::optional<std::pair<std::size_t, std::size_t>> best;
  int best_hints = -1;
  const auto is_called = [&](std::size_t i, const char* word) {
    return names[i].name.find(word) != std::string::npos ? 1 : 0;
  };
  for (std::size_t logits = 0; logits < outputs.size(); ++logits) {
    for (std::size_t boxes = 0; boxes < outputs.size(); ++boxes) {
      const Shape shape = outputs[logits].shape();
      if (logits == boxes || shape.size() != 3 || outputs[boxes].shape() != Shape{1, shape[1], 4})
        continue;
      const int hints = is_called(logits, "logit") + is_called(boxes, "box");
      if (hints > best_hints) best = {logits, boxes};
      best_hints = std::max(best_hints, hints);
    }
  }
  return best;
}

/// On a blank picture, DETR's last logit stands out, and those of a detector with sigmoids are all
/// far below 0.
bool ends_with_no_object(const Network& network) {
  const Var blank = input(batch_of(1, network.account.shape.value));
  std::ranges::fill(blank.write<float>(), 0);
  const Var logits = io::outputs_for(network.model, network.account, blank)[0];
  const Program program({logits});
  program.run();
  const std::vector<double> values = program.output(0).values();
  const std::int64_t columns = logits.shape()[2];
  double last = 0;
  for (std::int64_t i = columns - 1; i < std::ssize(values); i += columns) last += values[i];
  return columns > 1 && last / static_cast<double>(logits.shape()[1]) > -1;
}

void name_classes(Network& network, std::int64_t count) {
  std::vector<std::string> names = io::class_names(network.model, count);
  const io::Origin origin = names.empty() ? io::Origin::assumed : io::Origin::metadata;
  network.account.classes = {names.empty() ? numbered(count) : std::move(names), origin};
}

/// Checks the outputs against the purpose, and reads the classes off them.
void read_dense_account(Network& network) {
  const std::vector<Var> outputs = network.trial_outputs();
  const Shape logits = outputs[0].shape();
  const Purpose& purpose = network.purpose;
  if (purpose.task == Task::segment && logits.size() == 4) {
    // One logit is that of the second of two classes.
    name_classes(network, std::max<std::int64_t>(logits[network.class_axis()], 2));
  } else if (purpose.task == Task::detect && logits.size() == 3 && outputs.size() == 2 &&
             outputs[1].shape() == Shape{1, logits[1], 4} &&
             logits[2] > (purpose.has_no_object ? 1 : 0) &&
             (!purpose.grid || purpose.grid->product() == logits[1])) {
    name_classes(network, logits[2] - (purpose.has_no_object ? 1 : 0));
  } else {
    throw InvalidArgument(fmt::format("its metadata has the task {}, which its outputs do not fit",
                                      to_string(purpose.task)));
  }
  take_whole_pictures(network.account);
}

}  // namespace

io::OnnxModel open_model(const std::string& name, io::ModelOptions options,
                         const Listener& listener) {
  options.on_download = [&](const io::Download& download) {
    listener.download(download);
    stop_if_interrupted(listener);
  };
  return io::read_model(name, options);
}

Network::Network(std::string name, io::OnnxModel read)
    : file(std::move(name)), model(std::move(read)) {
  model.set_training(false);
  if (!model.metadata.contains(kTrainedOnKey)) return;
  trained_on = about(file, [&] { return Sketch::parse(model.metadata[kTrainedOnKey]); });
}

void Network::read_account(const io::InputOptions& options) {
  about(file, [&] {
    purpose = stored_purpose(model.metadata).value_or(Purpose());
    if (!purpose.features.empty() && options.size) {
      const Shape own = io::account_of(model).shape.value;
      if (*options.size != Shape{own[1], own[2]}) {
        throw UsageError(fmt::format("--size: {} takes only the {}x{} that it was trained at", file,
                                     own[1], own[2]));
      }
    }
    account = io::account_of(model, options);
    if (purpose.task != Task::classify) read_dense_account(*this);
  });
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

void Network::prepare_for_pictures(const io::InputOptions& options) {
  read_account(options);
  require_settled(file, account);
  about(file, [&] { return account.preprocessing(); });
  recognise_purpose();
}

void Network::recognise_purpose() {
  // A vector for each picture is a classifier's.
  if (purpose.task != Task::classify || !account.classes.value.empty()) return;
  about(file, [&] {
    const std::vector<io::OutputName> names = io::output_names(model);
    if (const auto queries = find_queries(trial_outputs(), names)) {
      const auto& [logits, boxes] = std::pair(names[queries->first], names[queries->second]);
      keep_outputs({logits.logits, boxes.name}, {logits.name, boxes.name});
      purpose = {.task = Task::detect, .has_no_object = ends_with_no_object(*this)};
      return read_dense_account(*this);
    }
    if (names[0].logits != names[0].name) keep_outputs({names[0].logits}, {names[0].name});
    // A backbone ends with a rectifier or a residual sum, or at a coarser grid than any segmenter.
    constexpr std::int64_t kCoarsestMask = 8;
    const std::optional<io::LastLayer> last = io::last_layer(model);
    const Shape logits = trial_outputs()[0].shape();
    if (!last || logits.size() != 4 || logits[class_axis()] != last->rows ||
        last->rows >= io::Mask::kUnlabelled ||
        kCoarsestMask * logits[class_axis() == 1 ? 2 : 1] <
            account.shape.value[1] - kCoarsestMask) {
      return;
    }
    if (names.size() > 1) keep_outputs({names[0].name}, {names[0].name});
    purpose = {.task = Task::segment};
    read_dense_account(*this);
  });
}

void Network::keep_outputs(const std::vector<std::string>& values,
                           const std::vector<std::string>& names) {
  const auto is_kept = [](const io::OutputName& output, const std::string& value) {
    return output.name == value;
  };
  if (values == names && std::ranges::equal(io::output_names(model), values, is_kept)) return;
  nn::MultiFunction as_they_are([](const std::vector<Var>& xs) { return xs; });
  io::replace_outputs(model, account, values, as_they_are, names);
}

std::vector<Var> Network::trial_outputs() const {
  return io::outputs_for(model, account, input(batch_of(1, account.shape.value)));
}

int Network::class_axis() const {
  // Keras's networks have their channels last at both ends, and a head of ours has them first.
  return account.layout.value == io::InputLayout::nhwc && purpose.features.empty() &&
                 trial_outputs()[0].shape().back() ==
                     io::last_layer(model).value_or(io::LastLayer()).rows
             ? 3
             : 1;
}

void Network::store() {
  about(file, [&] { io::store_account(account, model); });
  store_purpose(purpose, model.metadata);
  if (trained_on.size() > 0) model.metadata[kTrainedOnKey] = trained_on.text();
}

void take_whole_pictures(io::ModelAccount& account) {
  if (account.fit.origin == io::Origin::caller && account.fit.value == io::Fit::crop) {
    throw UsageError("--fit crop is for classifiers: boxes and masks cover all of a picture");
  }
  if (account.fit.value == io::Fit::crop) account.fit = {io::Fit::stretch, io::Origin::assumed};
}

Shape batch_of(std::int64_t batch, const Shape& example) {
  Shape shape{batch};
  for (const std::int64_t extent : example) shape.push_back(extent);
  return shape;
}

}  // namespace gradine::tasks
