#include "tasks/run/recipe.h"

#include <algorithm>
#include <cmath>

namespace gradine::tasks {
namespace {

/// The share of the steps over which the rate climbs to its peak.
constexpr std::int64_t kWarmUpPercent = 15;

bool has_queries(Learner& learner) {
  return learner.task() == Task::detect && !learner.network().purpose.grid;
}

/// A few hundred pictures need dozens of epochs, and thousands only a few.
std::int64_t usual_epochs(Learner& learner, const Data& data) {
  if (learner.task() == Task::classify) return data.source == Source::pictures ? 10 : 2;
  const std::int64_t examples = has_queries(learner)             ? 4'000
                                : learner.task() == Task::detect ? 6'000
                                                                 : 8'000;
  return std::clamp<std::int64_t>(examples / std::ssize(data.set.train), 12, 100);
}

}  // namespace

std::int64_t Recipe::wanted_batch(const TrainFlags& flags, const Learner& learner, Source source) {
  if (learner.task() != Task::classify) return flags.batch.value_or(8);
  return flags.batch.value_or(learner.is_small_cnn() && source != Source::pictures ? 128 : 32);
}

void Recipe::choose_length(const TrainFlags& flags, Learner& learner, const Data& data, int ranks,
                           const EarlierRun* earlier) {
  batch = wanted_batch(flags, learner, data.source);
  if (!flags.batch) batch = std::max<std::int64_t>(batch, ranks);
  const std::int64_t size = data.source == Source::pictures ? std::ssize(data.set.train)
                            : data.source == Source::idx    ? data.idx.train.size
                                                            : batch;
  if (!flags.batch) batch = std::min(batch, size);
  // A batch that was all of a few pictures stays when more come.
  if (earlier != nullptr && !flags.batch) batch = std::min(batch, earlier->number("--batch"));
  if (batch > size)
    throw UsageError(
        fmt::format("--batch is {}, but there are only {} training examples", batch, size));
  if (batch < ranks)
    throw UsageError(fmt::format("--batch is {}, too few for {} ranks", batch, ranks));
  steps_an_epoch = size / batch;
  steps = flags.steps.value_or(flags.epochs.value_or(usual_epochs(learner, data)) * steps_an_epoch);
}

void Recipe::choose_rates(Learner& learner) {
  weight_decay = is_sgd ? 0 : 0.01;
  if (learner.is_small_cnn()) {
    rate = is_sgd ? 0.05 : 3e-3;
  } else if (has_queries(learner)) {
    rate = is_sgd ? 5e-3 : 1e-4;
    backbone_rate = 0.1;
    head_rate = 10;
  } else if (is_sgd || (learner.task() == Task::classify && !learner.is_pretrained())) {
    rate = is_sgd ? 5e-3 : 3e-4;
  } else {
    // Batch norm makes up for large steps, and attention suffers most from them.
    const Makeup& makeup = learner.adaptation().makeup;
    rate = 2e-3;
    backbone_rate = makeup.has_attention                           ? 0.01
                    : makeup.has_batch_norm && !freezes_statistics ? 0.5
                                                                   : 0.1;
  }
}

Recipe::Recipe(const TrainFlags& flags, Learner& learner, const Data& data, int ranks,
               const EarlierRun* earlier)
    : is_sgd(flags.optimizer == "sgd") {
  choose_length(flags, learner, data, ranks, earlier);
  // IDX data, and a run that release 0.1 began, have none of the aids for small sets.
  const bool has_aids =
      data.source == Source::pictures && (earlier == nullptr || !earlier->began_in_version_1());
  const bool is_dense = learner.task() != Task::classify;
  const bool is_tiny = batch / ranks < (is_dense ? 2 : 4) || data.set.train.size() < 16;
  freezes_statistics = flags.freeze_statistics.value_or(has_aids && is_tiny &&
                                                        learner.adaptation().makeup.has_statistics);
  choose_rates(learner);
  if (has_aids) {
    // The average remembers about a twentieth of the run.
    ema = 1 - 1.0 / static_cast<double>(std::clamp<std::int64_t>(steps / 20, 1, 10'000));
    // More would have a segmenter spread a rare class over its surroundings.
    balance = learner.task() == Task::segment ? 0.25 : 0.5;
    clip = is_sgd && !is_dense ? 0 : has_queries(learner) && !is_sgd ? 0.1 : 10;
  }
  if (is_dense) augmentation = {.crop = 0.5, .zoom_out = 1.4, .colour = 0.2};

  for (const auto& [setting, flag] :
       std::initializer_list<std::pair<double&, std::optional<double>>>{
           {rate, flags.lr},
           {backbone_rate, flags.backbone_rate},
           {weight_decay, flags.weight_decay},
           {clip, flags.clip},
           {ema, flags.ema},
           {balance, flags.balance},
           {augmentation.flip, flags.flip},
           {augmentation.flip_vertical, flags.flip_vertical},
           {augmentation.crop, flags.crop},
           {augmentation.zoom_out, flags.zoom_out},
           {augmentation.colour, flags.colour}}) {
    setting = flag.value_or(setting);
  }
  const bool has_held_out = !data.set.validation.empty() || data.idx.test.size > 0;
  const bool is_old = earlier != nullptr && earlier->began_in_version_1();
  keeps_best = has_held_out && (flags.keep ? flags.keep == TrainFlags::Keep::best : !is_old);
}

Schedule Recipe::schedule() const {
  const std::int64_t warm = steps / 100 * kWarmUpPercent + steps % 100 * kWarmUpPercent / 100;
  return warm_up(warm, cosine(rate, steps - warm));
}

Optimizer Recipe::make_optimizer(const Learner& learner) const {
  const std::vector<Var> parameters = learner.layer().parameters();
  return about(learner.name(), [&] {
    return is_sgd ? Optimizer::sgd(parameters, 0) : Optimizer::adamw(parameters, 0);
  });
}

void Recipe::apply_to(Optimizer& optimizer, const Learner& learner) const {
  optimizer.set_rate_factor(learner.parameters_in(learner.adaptation().backbone), backbone_rate);
  optimizer.set_rate_factor(learner.parameters_in(learner.adaptation().head), head_rate);
  optimizer.set_weight_decay(optimizer.parameters(), weight_decay);
  optimizer.set_options({.max_gradient_norm = clip > 0 ? clip : INFINITY, .ema_decay = ema});
}

ClassWeights Recipe::class_weights(const Data& data) const {
  // No class weighs more than this many times the commonest.
  constexpr double kHeaviest = 10;
  const std::vector<std::int64_t> counts = data.counts(Split::train);
  const auto most = static_cast<double>(std::ranges::max(counts));
  if (balance == 0 || std::ranges::min(counts) == most) return {};
  ClassWeights weights;
  double weighted = 0;
  double all = 0;
  for (const std::int64_t count : counts) {
    weights.push_back(std::min(std::pow(most / std::max<double>(count, 1), balance), kHeaviest));
    weighted += weights.back() * count;
    all += count;
  }
  for (double& weight : weights) weight *= all / weighted;
  return weights;
}

Notes Recipe::settings() const {
  return {{"--batch", fmt::to_string(batch)},
          {"--lr", fmt::to_string(rate)},
          {"--backbone-rate", fmt::to_string(backbone_rate)},
          {"--weight-decay", fmt::to_string(weight_decay)},
          {"--clip", fmt::to_string(clip)},
          {"--ema", fmt::to_string(ema)},
          {"--balance", fmt::to_string(balance)},
          {"--flip", fmt::to_string(augmentation.flip)},
          {"--flip-vertical", fmt::to_string(augmentation.flip_vertical)},
          {"--crop", fmt::to_string(augmentation.crop)},
          {"--zoom-out", fmt::to_string(augmentation.zoom_out)},
          {"--colour", fmt::to_string(augmentation.colour)},
          {"--freeze-statistics", freezes_statistics ? "on" : "off"},
          {"--keep", keeps_best ? "best" : "last"},
          {"the number of steps", fmt::to_string(steps)}};
}

std::vector<std::string> Recipe::describe(Source source) const {
  std::vector<std::string> lines{
      fmt::format("recipe: {} steps of batch {}, {}, lr {:g}, backbone rate {:g}, weight decay "
                  "{:g}, clip {:g}, ema {:.4g}, balance {:g}{}",
                  steps, batch, is_sgd ? "sgd" : "adamw", rate, backbone_rate, weight_decay, clip,
                  ema, balance, freezes_statistics ? ", frozen statistics" : "")};
  if (source != Source::pictures) return lines;
  const auto& [flip, crop, flip_vertical, zoom_out, colour] = augmentation;
  lines.push_back(
      fmt::format("augmentation: flip {}, flip vertical {}, crop {}, zoom out {}, colour {}", flip,
                  flip_vertical, crop, zoom_out, colour));
  return lines;
}

}  // namespace gradine::tasks
