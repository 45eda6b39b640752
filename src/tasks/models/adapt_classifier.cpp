#include <fmt/ranges.h>
#include <gradine/ops/elementwise.h>

#include <algorithm>

#include "tasks/data/examples.h"
#include "tasks/models/adaptation.h"

namespace gradine::tasks {
namespace {

/// A network without names may or may not have the data's classes, in their order. It has if, on a
/// sample, its mean accuracy on them is at least half way from chance to perfect.
bool tells_classes_apart(Network& network, Data data, const std::vector<std::int64_t>& numbers,
                         const Context& context) {
  constexpr std::int64_t kSample = 256;
  constexpr std::int64_t kBatch = 8;
  if (data.set.is_multi_label) return false;
  data.renumber(numbers, network.account.classes.value);
  const std::unique_ptr<Model> model = Model::of(network);
  const Examples all = examples_of(data, Split::train, *model);
  const Scores scores =
      model->scores(all.judge(kBatch, context, {}, {0, (all.size() + kSample - 1) / kSample}));
  const auto classes = static_cast<double>(scores.classes.size());
  return 2 * classes * mean_figure(scores.classes, 0) >= classes + 1;
}

/// The weights of the layers that give the logits.
std::set<std::string> classifier_weights(io::OnnxModel& model) {
  if (const std::optional<io::LastLayer> last = io::last_layer(model))
    return {last->weights.begin(), last->weights.end()};
  // Those are what stays of a network whose backbone is frozen, if it has a classifier at all.
  std::set<std::string> names;
  try {
    model.freeze_backbone();
  } catch (const Unsupported&) {
    return names;
  }
  const std::vector<nn::NamedVar> state = model.state();
  for (std::size_t i = 0; i < model.parameters().size(); ++i) names.insert(state[i].name);
  model.freeze("", false);
  model.freeze_statistics("", false);
  return names;
}

}  // namespace

void give_several_labels(Network& network) {
  io::ModelAccount& account = network.account;
  network.purpose.is_multi_label = true;
  if (account.activation == io::FinalActivation::sigmoid) return;
  const io::OutputName output = io::output_names(network.model)[0];
  if (account.activation == io::FinalActivation::softmax && output.logits == output.name) {
    throw Unsupported("its softmax cannot be taken off, as several labels for a picture need");
  }
  nn::Function independent([](const Var& logits) { return sigmoid(logits); });
  io::replace_outputs(network.model, account, {output.logits}, independent, {output.name});
  account.activation = io::FinalActivation::sigmoid;
}

Adaptation adapt_classifier(Network& network, const Data& data, std::uint64_t seed,
                            const Context& context) {
  io::ModelAccount& account = network.account;
  if (!network.purpose.features.empty()) strip_head(network);
  if (network.purpose.task != Task::classify) {
    throw Unsupported(fmt::format("is made to {}, and cannot become a classifier",
                                  to_string(network.purpose.task)));
  }
  network.purpose = {};
  const std::vector<std::string>& names = data.set.classes;
  if (data.set.is_multi_label && account.output.product() == 1) {
    // One score stands for two classes only where they exclude each other.
    network.model.replace_classifier(std::ssize(names), seed);
    account.output = {std::ssize(names)};
    account.classes = {numbered(std::ssize(names)), io::Origin::assumed};
    if (account.activation == io::FinalActivation::sigmoid)
      account.activation = io::FinalActivation::softmax;
  }

  std::vector<std::int64_t> known = data.classes_in(account);
  const bool has_head = !account.head.value.empty();
  const bool is_backbone =
      !has_head && (account.head.origin == io::Origin::graph || account.classes.value.empty());
  if (account.classes.origin == io::Origin::assumed &&
      (is_backbone || std::ranges::count(known, -1) > 0 ||
       !tells_classes_apart(network, data, known, context))) {
    std::ranges::fill(known, -1);
  }
  const std::int64_t before = std::ssize(account.classes.value);
  Adaptation adaptation{.makeup = makeup_of(network)};
  adaptation.numbers = io::fit_to_classes(network.model, account, names, known, seed);
  adaptation.head = classifier_weights(network.model);
  adaptation.backbone = state_but(network, adaptation.head);
  const std::string head = fmt::to_string(fmt::join(account.head.value, " and "));
  adaptation.change =
      !has_head && std::ranges::count(known, -1) > 0
          ? fmt::format("had no head, and gets the layer '{}' with {} classes", head, known.size())
          : describe_rows("the head " + head, before, known);
  return adaptation;
}

}  // namespace gradine::tasks
