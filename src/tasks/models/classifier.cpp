// Classifiers, of one label for each picture or of any number.
#include <gradine/gradine.h>

#include <algorithm>

#include "tasks/models/model.h"

namespace gradine::tasks {
namespace {

class Classifier : public Model {
 public:
  explicit Classifier(Network& network)
      : Model(network), classifier_(network.model, network.account) {}

  nn::Layer& layer() const override { return classifier_; }

  Results results(const Var& pictures) const override {
    const Var logits = classifier_(pictures);
    return {{classifier_.probabilities(logits)}, logits};
  }

  Prediction answer(const Outputs& outputs, std::int64_t /*width*/,
                    std::int64_t /*height*/) const override {
    Prediction prediction{Task::classify};
    for (const float odds : outputs[0])
      prediction.guesses.push_back({std::ssize(prediction.guesses), odds});
    sort_by_score(prediction.guesses);
    return prediction;
  }

 protected:
  mutable io::ImageClassifier classifier_;
};

class OneLabelClassifier final : public Classifier {
 public:
  using Classifier::Classifier;

  Var loss(const Results& results, std::span<const Var> targets,
           const ClassWeights& weights) const override {
    const Loss own = classifier_.loss();
    if (!own && weights.empty()) return cross_entropy(results.logits, targets[0]);
    const Var each =
        own ? own(results.logits, targets[0])
            : cross_entropy(results.logits, targets[0], {.reduction = LossReduction::none});
    return mean(weights.empty() ? each : each * gather(constant_of(weights), targets[0]));
  }

  std::vector<Spec> target_specs(const io::LabelledSet& /*set*/) const override {
    return {Spec(Shape(), DType::i64)};
  }

  void write_targets(const io::LabelledPicture& picture, const io::LabelledSet& /*set*/,
                     const io::Window& /*window*/, std::span<const Tensor> targets) const override {
    *targets[0].mutable_data<std::int64_t>() = picture.labels[0];
  }

  Prediction truth_in(std::span<const Tensor> targets) const override {
    return {.guesses = {{*targets[0].data<std::int64_t>(), 1}}};
  }

  void judge(std::int64_t index, const Outputs& outputs, const io::LabelledPicture& truth,
             const io::LabelledSet& /*set*/, Tally& tally) const override {
    const std::span<const float> odds = outputs[0];
    ++tally.confusion[{truth.labels[0], std::ranges::max_element(odds) - odds.begin()}];
    tally.examples.push_back({index, 1 - odds[truth.labels[0]]});
  }

 private:
  void measure(const Tally& tally, Scores& scores) const override {
    double right = 0;
    for (const auto& [label, sums] : confusion_by_class(tally)) {
      if (sums.actual == 0) continue;
      right += sums.right;
      scores.classes.push_back({classes()[label],
                                {{"accuracy", sums.right / sums.actual},
                                 {"correct", sums.right, true},
                                 {"examples", sums.actual, true},
                                 {"precision", share_of(sums.right, sums.chosen)},
                                 {"recall", sums.right / sums.actual}}});
    }
    scores.figures = {{"accuracy", share_of(right, static_cast<double>(scores.examples))}};
  }
};

/// Its network ends with a sigmoid for each class.
class MultiLabelClassifier final : public Classifier {
 public:
  using Classifier::Classifier;

  Var loss(const Results& results, std::span<const Var> targets,
           const ClassWeights& weights) const override {
    Var each = binary_cross_entropy_with_logits(results.logits, targets[0],
                                                {.reduction = LossReduction::none});
    // A class's weight is that of the pictures that have it.
    if (!weights.empty()) each = each * (1 + targets[0] * (constant_of(weights) - 1));
    return mean(sum(each, {.axes = 1}));
  }

  std::vector<Spec> target_specs(const io::LabelledSet& /*set*/) const override {
    return {Spec({std::ssize(classes())})};
  }

  void write_targets(const io::LabelledPicture& picture, const io::LabelledSet& /*set*/,
                     const io::Window& /*window*/, std::span<const Tensor> targets) const override {
    for (const std::int64_t label : picture.labels) targets[0].mutable_data<float>()[label] = 1;
  }

  Prediction truth_in(std::span<const Tensor> targets) const override {
    Prediction truth;
    for (std::int64_t label = 0; label < targets[0].count(); ++label) {
      if (targets[0].data<float>()[label] > 0) truth.guesses.push_back({label, 1});
    }
    return truth;
  }

  void judge(std::int64_t index, const Outputs& outputs, const io::LabelledPicture& truth,
             const io::LabelledSet& /*set*/, Tally& tally) const override {
    double fault = 0;
    for (std::int64_t label = 0; const float odds : outputs[0]) {
      const bool is_there = std::ranges::count(truth.labels, label) > 0;
      if (is_there) ++tally.truths[label];
      tally.claims.push_back({index, label++, odds, is_there ? 1U : 0U});
      fault = std::max<double>(fault, is_there ? 1 - odds : odds);
    }
    tally.examples.push_back({index, fault});
  }

 private:
  void measure(const Tally& tally, Scores& scores) const override {
    const double threshold = network().purpose.threshold;
    for (const auto& [label, claims] : ranked_claims(tally)) {
      const auto truths = static_cast<double>(tally.truths.at(label));
      const auto end =
          std::ranges::find_if(claims, [&](auto& claim) { return claim.score < threshold; });
      const auto hits =
          static_cast<double>(std::ranges::count(claims.begin(), end, 1U, &Tally::Claim::hits));
      const auto chosen = static_cast<double>(end - claims.begin());
      scores.classes.push_back({classes()[label],
                                {{"ap", average_precision(claims, tally.truths.at(label), 0)},
                                 {"precision", share_of(hits, chosen)},
                                 {"recall", hits / truths},
                                 {"f1", 2 * hits / (chosen + truths)},
                                 {"examples", truths, true}}});
    }
    std::set<std::int64_t> wrong;
    for (const Tally::Claim& claim : tally.claims) {
      if ((claim.score >= threshold) != (claim.hits == 1)) wrong.insert(claim.example);
    }
    scores.figures = {{"map", mean_figure(scores.classes, 0)},
                      {"f1", mean_figure(scores.classes, 3)},
                      {"accuracy", 1 - share_of(static_cast<double>(wrong.size()),
                                                static_cast<double>(scores.examples))}};
  }
};

}  // namespace

std::unique_ptr<Model> make_classifier(Network& network) {
  const io::ModelAccount& account = network.account;
  if (account.head.value.empty() && account.head.origin == io::Origin::graph) {
    throw Unsupported(fmt::format(
        "{}: is no classifier: it gives features of shape {}; `gradine train` adds a head to it",
        network.file, to_string(account.output)));
  }
  if (network.purpose.is_multi_label) return std::make_unique<MultiLabelClassifier>(network);
  return std::make_unique<OneLabelClassifier>(network);
}

}  // namespace gradine::tasks
