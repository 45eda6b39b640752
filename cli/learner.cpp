#include "learner.h"

#include <fmt/ranges.h>
#include <gradine/gradine.h>

#include <algorithm>

#include "budget.h"
#include "examples.h"
#include "output.h"
#include "ranks.h"
#include "summary.h"

namespace gradine::cli {
namespace {

/// Three 3 x 3 convolutions and a linear layer, for images [C, H, W] of at least 4 x 4.
nn::Sequential small_cnn(const Shape& image, std::int64_t classes, std::uint64_t seed) {
  if (image[1] < 4 || image[2] < 4) {
    throw InvalidArgument("small-cnn needs images of at least 4 x 4, got " + to_string(image));
  }
  const std::int64_t features = 64 * (image[1] / 4) * (image[2] / 4);
  // The linear layer's weights, their gradients, and at least one average.
  require_memory(3.0 * sizeof(float) * features * classes, "small-cnn on " + to_string(image));
  nn::Initializer init(seed);
  nn::Sequential model;
  // Batch norm would subtract a convolution's bias again.
  const auto add_block = [&](std::int64_t in_channels, std::int64_t out_channels) {
    model.append(
        nn::Conv(init, in_channels, out_channels, {3, 3}, {.padding = 1}, nn::Bias::without));
    model.append(nn::BatchNorm(init, out_channels));
    model.append([](const Var& x) { return relu(x); });
  };
  add_block(image[0], 32);
  model.append([](const Var& x) { return max_pool(x, {.kernel = 2}); });
  add_block(32, 64);
  add_block(64, 64);
  model.append([](const Var& x) { return avg_pool(x, {.kernel = 2}); });
  model.append([](const Var& x) { return flatten(x); });
  model.append(nn::Linear(init, features, classes));
  return model;
}

std::string digest_of_state(const nn::Layer& model) {
  std::int64_t all = 0;
  for (const auto& [name, var] : model.state()) {
    if (!is_floating(var.dtype())) continue;
    const std::span<const float> values = var.read<float>();
    all = digest({reinterpret_cast<const char*>(values.data()), values.size_bytes()}, all);
  }
  return fmt::format("{:012x}", all);
}

/// A network without names may or may not have the data's classes, in their order. It has if, on a
/// sample, its mean accuracy on them is at least half way from chance to perfect.
bool tells_classes_apart(const Network& network, const Data& data,
                         const std::vector<std::int64_t>& numbers, const Context& context) {
  constexpr std::int64_t kSample = 256;
  constexpr std::int64_t kBatch = 8;
  io::ImageClassifier classifier = network.classifier();
  const Examples all(dataset_of(data, Split::train, network.account, numbers));
  const Metrics metrics =
      all.evaluate({classifier, {}, kBatch, context}, 0, (all.size() + kSample - 1) / kSample);
  double accuracies = 0;
  double classes = 0;
  for (std::size_t i = 0; i < metrics.examples.size(); ++i) {
    if (metrics.examples[i] == 0) continue;
    accuracies += static_cast<double>(metrics.correct[i]) / metrics.examples[i];
    ++classes;
  }
  return 2 * accuracies >= classes + 1;
}

/// The place of each of the data's classes in `order`, which has them all.
std::vector<std::int64_t> places_in(std::vector<std::string> order, const Data& data) {
  io::ModelAccount named;
  named.classes = {std::move(order), io::Origin::caller};
  return io::match_classes(named, data.classes);
}

}  // namespace

Learner::Learner(const TrainFlags& flags, const EarlierRun* earlier)
    : flags_(flags), earlier_(earlier), input_(flags.input) {
  if (flags.model == kSmallCnn) return;
  io::OnnxOptions options{.seed = static_cast<std::uint64_t>(flags.seed)};
  if (earlier != nullptr && earlier->began_in_version_1()) {
    options.checkpoint_version = 1;
    // That version read no scaling off the graph, so the run keeps the one that it had.
    const std::string& stored = earlier->note("the preprocessing");
    if (!stored.empty() && input_.scaling.mean.empty() && input_.scaling.deviation.empty()) {
      const io::Preprocessing old =
          io::stored_task({{"gradine.classes", "[]"}, {"gradine.preprocessing", stored}})
              ->preprocessing;
      input_.scaling = {old.mean, old.deviation};
    }
  }
  network_.emplace(flags.model, io::ModelOptions{options, input_.size});
  trained_on = network_->trained_on;
  if (flags.checkpoint || flags.out) first_weights_ = digest_of_state(network_->model);
}

void Learner::read_account(Source source, const Data* idx) {
  if (network_ && idx != nullptr) {
    network_->read_account(input_, idx->idx.train.shape, idx->name);
  } else if (network_) {
    network_->read_account(input_);
  } else {
    const bool is_noise = source == Source::synthetic;
    const Shape size = input_.size.value_or(is_noise ? Shape{28, 28} : Shape{64, 64});
    const auto origin = [](bool is_given) {
      return is_given ? io::Origin::caller : io::Origin::assumed;
    };
    own_account_.layout.origin = io::Origin::graph;
    own_account_.shape = {
        idx != nullptr ? idx->idx.train.shape : Shape{is_noise ? 1 : 3, size[0], size[1]},
        origin(input_.size.has_value())};
    own_account_.fit = {input_.fit.value_or(io::Fit::crop), origin(input_.fit.has_value())};
    own_account_.scaling = {
        input_.scaling, origin(!input_.scaling.mean.empty() || !input_.scaling.deviation.empty())};
    own_account_.classes.value = numbered(10);
  }
  if (source == Source::synthetic) return;
  require_settled(flags_.model, account());
  if (idx != nullptr)
    return scale_by_own_statistics(*idx, network_ ? network_->account : own_account_);
  about(flags_.model, [&] { return account().preprocessing(); });
}

std::vector<std::int64_t> Learner::fit_to(const Data& data, const Context& context) {
  if (network_) {
    std::vector<std::int64_t> numbers =
        about(flags_.model, [&] { return fit_network_to(data, context); });
    freeze();
    classifier_.emplace(network_->model, network_->account);
    return numbers;
  }
  // Classes that are numbers take those, and others keep their order.
  own_account_.classes.value = numbered(std::ssize(data.classes));
  std::vector<std::int64_t> numbers =
      earlier_ != nullptr ? places_in(earlier_->classes(), data) : data.classes_in(own_account_);
  for (std::size_t i = 0; i < numbers.size(); ++i)
    own_account_.classes.value[numbers[i]] = data.classes[i];
  if (data.source != Source::synthetic) own_account_.classes.origin = io::Origin::caller;
  own_ = small_cnn(own_account_.shape.value, std::ssize(numbers), flags_.seed);
  own_account_.output = {std::ssize(numbers)};
  own_account_.head.value = {own_.children().back().first};
  return numbers;
}

std::vector<std::int64_t> Learner::fit_network_to(const Data& data, const Context& context) {
  io::ModelAccount& account = network_->account;
  if (data.source == Source::synthetic && !account.classes.value.empty()) return {};
  if (earlier_ != nullptr && earlier_->began_in_version_1()) return fit_as_version_1(data);

  std::vector<std::int64_t> known = data.classes_in(account);
  const bool has_head = !account.head.value.empty();
  const bool is_backbone =
      !has_head && (account.head.origin == io::Origin::graph || account.classes.value.empty());
  if (account.classes.origin == io::Origin::assumed &&
      (is_backbone || std::ranges::count(known, -1) > 0 ||
       !tells_classes_apart(*network_, data, known, context))) {
    std::ranges::fill(known, -1);
  }
  const std::int64_t before = std::ssize(account.classes.value);
  const std::int64_t kept = std::ssize(known) - std::ranges::count(known, -1);
  std::vector<std::int64_t> numbers =
      io::fit_to_classes(network_->model, account, data.classes, known, flags_.seed);

  const std::string head = fmt::to_string(fmt::join(account.head.value, " and "));
  if (kept == before && kept == std::ssize(known)) {
    change_of_head_ = fmt::format("keeps what it knows of all {} classes", kept);
  } else if (!has_head) {
    change_of_head_ =
        fmt::format("had no head, and gets the classifier {} with {} classes", head, known.size());
  } else if (kept == 0) {
    change_of_head_ = fmt::format("the classifier {} had {} classes, and starts anew with {}", head,
                                  before, known.size());
  } else {
    change_of_head_ =
        fmt::format("the classifier {} keeps {} of its {} classes, and gets {} new ones", head,
                    kept, before, std::ssize(known) - kept);
  }
  return numbers;
}

/// That version went by the number of classes alone. The checkpoint's weights follow.
std::vector<std::int64_t> Learner::fit_as_version_1(const Data& data) {
  io::OnnxModel& model = network_->model;
  io::ModelAccount& account = network_->account;
  const std::int64_t count = std::ssize(data.classes);
  if (account.output.product() != count) model.replace_classifier(count, flags_.seed);
  account.output = {count};
  account.classes = {earlier_->classes(), io::Origin::caller};
  return places_in(account.classes.value, data);
}

void Learner::freeze() {
  io::OnnxModel& model = network_->model;
  try {
    for (const std::string& name : flags_.freeze) {
      if (name == "backbone") {
        model.freeze_backbone();
      } else if (!name.empty()) {
        model.freeze(name);
        model.freeze_statistics(name);
      }
    }
  } catch (const InvalidArgument& error) {
    throw UsageError(
        fmt::format("--freeze: {} (see `gradine inspect {}`)", error.what(), network_->file));
  }
  if (flags_.freeze_statistics) model.freeze_statistics("");
  if (model.parameters().empty())
    throw UsageError(network_->file + " has no parameter left to train");
}

std::shared_ptr<const io::OnnxModel> Learner::as_onnx() {
  // The network's own model is not owned.
  const auto model =
      network_ ? std::shared_ptr<io::OnnxModel>(std::shared_ptr<void>(), &network_->model)
               : std::make_shared<io::OnnxModel>(io::to_onnx(own_, own_account_.shape.value));
  about(flags_.model, [&] { io::store_account(account(), *model); });
  if (trained_on.size() > 0) model->metadata[kTrainedOnKey] = trained_on.text();
  return model;
}

Notes Learner::identity() const {
  if (!network_) return {{"--model", first_weights_}, {"the network", kSmallCnn}};
  std::int64_t operators = 0;
  for (const io::OnnxLayer& layer :
       about(flags_.model, [&] { return network_->model.layers(input(account().input(1))); })) {
    operators = digest(layer.op, operators);
  }
  return {{"--model", first_weights_}, {"the network", fmt::format("{:012x}", operators)}};
}

void Learner::report(Source source) {
  if (!change_of_head_.empty() && earlier_ == nullptr)
    print_message(flags_.model + ": " + change_of_head_);
  print_account(flags_.model, account(), source);
  if (!network_) return;
  print_state(flags_.model, layer());
  const std::optional<io::ImageTask> task = io::stored_task(network_->model.metadata);
  const bool was_tuned = task && !task->classes.empty();
  if (was_tuned && network_->trained_on.size() == 0 && source == Source::pictures) {
    print_message(flags_.model +
                  ": does not record what it was trained on, so some of that may be held out now");
  }
}

}  // namespace gradine::cli
