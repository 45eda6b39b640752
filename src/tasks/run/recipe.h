// How a run trains: the flags, and the defaults of docs/command-line.md for those that are left
// out.
#pragma once

#include "tasks/run/learner.h"

namespace gradine::tasks {

struct Recipe {
  /// For `ranks` processes. `earlier` may be null. Throws `UsageError` for a batch that does not
  /// fit.
  Recipe(const TrainFlags& flags, Learner& learner, const Data& data, int ranks,
         const EarlierRun* earlier);

  /// Before the data have been read, and so before a few pictures make it smaller.
  static std::int64_t wanted_batch(const TrainFlags& flags, const Learner& learner, Source source);

  Schedule schedule() const;
  Optimizer make_optimizer(const Learner& learner) const;
  /// Sets the rates of the groups, the decay, the clipping and the averaging.
  void apply_to(Optimizer& optimizer, const Learner& learner) const;
  /// Their mean over the examples, objects or pixels of the training set is 1.
  ClassWeights class_weights(const Data& data) const;

  /// By the names of their flags.
  Notes settings() const;
  /// The optimiser's settings, and for pictures those of the augmentation.
  std::vector<std::string> describe(Source source) const;

  std::int64_t batch = 0;
  std::int64_t steps_an_epoch = 0;
  std::int64_t steps = 0;
  bool is_sgd = false;
  double rate = 0;
  /// Factors on that.
  double backbone_rate = 1;
  double head_rate = 1;
  double weight_decay = 0;
  /// 0 turns each of these off.
  double clip = 0;
  double ema = 0;
  double balance = 0;
  bool freezes_statistics = false;
  bool keeps_best = false;
  io::Augmentation augmentation;

 private:
  void choose_length(const TrainFlags& flags, Learner& learner, const Data& data, int ranks,
                     const EarlierRun* earlier);
  void choose_rates(Learner& learner);
};

}  // namespace gradine::tasks
