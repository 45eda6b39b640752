#include "tasks/run/learner.h"

#include <algorithm>

#include "tasks/digest.h"
#include "tasks/models/small_cnn.h"
#include "tasks/summary.h"

namespace gradine::tasks {
namespace {

constexpr const char* kUsualBackbone = "timm/resnet18.a1_in1k";

std::string digest_of_state(const nn::Layer& model) {
  std::int64_t all = 0;
  for (const auto& [name, var] : model.state()) {
    if (is_floating(var.dtype())) all = digest(var, all);
  }
  return fmt::format("{:012x}", all);
}

/// The place of each of the data's classes in `order`, which has them all.
std::vector<std::int64_t> places_in(std::vector<std::string> order, const Data& data) {
  io::ModelAccount named;
  named.classes = {std::move(order), io::Origin::caller};
  return io::match_classes(named, data.set.classes);
}

}  // namespace

Learner::Learner(const TrainFlags& flags, Task task, const EarlierRun* earlier,
                 const Listener& listener)
    : flags_(flags),
      task_(task),
      earlier_(earlier),
      listener_(listener),
      name_(flags.model.value_or(task == Task::classify ? kSmallCnn : kUsualBackbone)),
      input_(flags.input),
      onnx_options_{.seed = static_cast<std::uint64_t>(flags.seed)},
      first_weights_(kSmallCnn) {
  if (is_small_cnn()) {
    if (flags.freeze.empty() && !flags.freeze_statistics.value_or(false)) return;
    throw UsageError("only an ONNX model can be frozen: small-cnn starts from random weights");
  }
  if (earlier != nullptr && earlier->began_in_version_1()) {
    onnx_options_.checkpoint_version = 1;
    // That version read no scaling off the graph, so the run keeps the one that it had.
    const std::string& stored = earlier->note("the preprocessing");
    if (!stored.empty() && input_.scaling.mean.empty() && input_.scaling.deviation.empty()) {
      const io::Preprocessing old =
          io::stored_task({{"gradine.classes", "[]"}, {"gradine.preprocessing", stored}})
              ->preprocessing;
      input_.scaling = {old.mean, old.deviation};
    }
  }
  open(input_.size);
  trained_on = network_->trained_on;
  if (const auto stored = about(name_, [&] { return io::stored_task(network_->model.metadata); })) {
    is_pretrained_ = stored->classes.empty();
    lacks_record_ = !is_pretrained_ && trained_on.size() == 0;
  }
  if (flags.checkpoint || flags.out) first_weights_ = digest_of_state(network_->model);
}

bool Learner::is_small_cnn() const { return name_ == kSmallCnn; }

void Learner::open(const std::optional<Shape>& size) {
  network_.reset();
  network_.emplace(name_, open_model(name_, {onnx_options_, size}, listener_));
}

void Learner::read_own_account(Source source, const Data* idx) {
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

void Learner::read_account(Source source, const Data* idx) {
  if (!network_) {
    read_own_account(source, idx);
  } else if (idx != nullptr) {
    network_->read_account(input_, idx->idx.train.shape, idx->name);
  } else {
    // A head that is about to go may not take the size that is asked for.
    io::InputOptions options = input_;
    if (task_ != Task::classify) options.size.reset();
    network_->read_account(options);
  }
  if (source == Source::synthetic) return;
  require_settled(name_, account());
  if (idx != nullptr)
    return scale_by_own_statistics(*idx, network_ ? network_->account : own_account_);
  about(name_, [&] { return account().preprocessing(); });
}

void Learner::build_small_classifier(const Data& data) {
  // Classes that are numbers take those, and others keep their order.
  const std::int64_t count = std::ssize(data.set.classes);
  own_account_.classes.value = numbered(count);
  adaptation_.numbers =
      earlier_ != nullptr ? places_in(earlier_->classes(), data) : data.classes_in(own_account_);
  for (std::int64_t i = 0; i < count; ++i)
    own_account_.classes.value[adaptation_.numbers[i]] = data.set.classes[i];
  if (data.source != Source::synthetic) own_account_.classes.origin = io::Origin::caller;
  network_.emplace(name_, small_classifier(own_account_.shape.value, count, flags_.seed));
  own_account_.output = {count};
  own_account_.head.value = {network_->model.classifier()};
  network_->account = own_account_;
}

void Learner::fit_dense(const Data& data) {
  if (!network_) {
    network_.emplace(name_, small_backbone(own_account_.shape.value, flags_.seed));
    network_->account = own_account_;
  } else if (!input_.size && is_pretrained_ && !std::filesystem::is_regular_file(name_)) {
    // A transformer's position embeddings are built for one size.
    const std::vector<io::FeatureMap> maps = io::feature_maps(network_->model, account());
    if (!maps.empty() && maps.back().form == io::FeatureMap::Form::tokens) {
      open(size_for(data, stride_of(maps.back(), account())));
      read_account(data.source, nullptr);
    }
  }
  network_->recognise_purpose();
  adaptation_ = adapt_dense(*network_, data, input_.size, flags_.seed);
}

void Learner::fit_classifier(const Data& data) {
  if (earlier_ != nullptr && earlier_->began_in_version_1() && data.source != Source::synthetic)
    return fit_as_version_1(data);
  if (data.source != Source::synthetic || account().classes.value.empty()) {
    adaptation_ = adapt_classifier(*network_, data, flags_.seed, flags_.context);
  } else if (network_->purpose.task != Task::classify || network_->purpose.is_multi_label) {
    throw UsageError("--data synthetic is for classifiers with one label for an example");
  }
}

void Learner::fit_to(const Data& data) {
  if (task_ == Task::classify && !network_) build_small_classifier(data);
  about(name_, [&] {
    if (task_ != Task::classify) return fit_dense(data);
    if (!is_small_cnn()) fit_classifier(data);
    if (data.set.is_multi_label) give_several_labels(*network_);
  });
}

/// That version went by the number of classes alone. The checkpoint's weights follow.
void Learner::fit_as_version_1(const Data& data) {
  io::ModelAccount& account = network_->account;
  const std::int64_t count = std::ssize(data.set.classes);
  if (account.output.product() != count) network_->model.replace_classifier(count, flags_.seed);
  account.output = {count};
  account.classes = {earlier_->classes(), io::Origin::caller};
  adaptation_.numbers = places_in(account.classes.value, data);
}

void Learner::freeze(bool statistics) {
  io::OnnxModel& model = network_->model;
  const auto hold = [&](const std::string& name) {
    model.freeze(name);
    model.freeze_statistics(name);
  };
  if (statistics) model.freeze_statistics("");
  // A head that was added has no statistics to keep yet.
  if (statistics && !network_->purpose.features.empty()) {
    for (const std::string& name : adaptation_.head) model.freeze_statistics(name, false);
  }
  try {
    for (const std::string& name : flags_.freeze) {
      if (name == "backbone") {
        task_ == Task::classify ? model.freeze_backbone()
                                : void(std::ranges::for_each(adaptation_.backbone, hold));
      } else if (!name.empty()) {
        hold(name);
      }
    }
  } catch (const InvalidArgument& error) {
    throw UsageError(fmt::format("--freeze: {} (see `gradine inspect {}`)", error.what(), name_));
  }
  if (model.parameters().empty()) throw UsageError(name_ + " has no parameter left to train");
  model_ = about(name_, [&] { return Model::of(*network_); });
}

std::vector<Var> Learner::parameters_in(const std::set<std::string>& names) const {
  // The state starts with the parameters.
  std::vector<nn::NamedVar> state = layer().state();
  state.resize(layer().parameters().size());
  std::vector<Var> found;
  for (const auto& [name, var] : state) {
    if (names.contains(name)) found.push_back(var);
  }
  return found;
}

std::vector<std::byte> Learner::serialize() {
  network_->trained_on = trained_on;
  network_->store();
  return about(name_, [&] { return network_->model.serialize(); });
}

Notes Learner::identity() const {
  if (is_small_cnn()) return {{"--model", first_weights_}, {"the network", kSmallCnn}};
  std::int64_t operators = 0;
  const Var example = task_ == Task::classify ? input(account().input(1)) : Var();
  for (const io::OnnxLayer& layer : about(name_, [&] { return network_->model.layers(example); })) {
    operators = digest(layer.op, operators);
  }
  return {{"--model", first_weights_}, {"the network", fmt::format("{:012x}", operators)}};
}

void Learner::report(Source source) const {
  if (!adaptation_.change.empty() && earlier_ == nullptr)
    say(listener_, "{}: {}", name_, adaptation_.change);
  tell_account(*network_, source, listener_);
  if (!is_small_cnn()) say(listener_, "{}: {}", name_, describe_state(layer()));
  if (lacks_record_ && source == Source::pictures) {
    say(listener_,
        "{}: does not record what it was trained on, so some of that may be held out now", name_);
  }
}

}  // namespace gradine::tasks
