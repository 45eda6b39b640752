#pragma once

#include "tasks/models/adaptation.h"
#include "tasks/run/notes.h"

namespace gradine::tasks {

/// What `train` trains: a network that is read or built, and then fitted to the data.
class Learner {
 public:
  /// Reads the network, in the present scope. `earlier` may be null. The arguments must outlive
  /// this.
  Learner(const TrainFlags& flags, Task task, const EarlierRun* earlier, const Listener& listener);

  /// As --model has it, or the default.
  const std::string& name() const { return name_; }
  Task task() const { return task_; }
  bool is_small_cnn() const;
  /// It is as it came by name from the hub, and has not been tuned.
  bool is_pretrained() const { return is_pretrained_; }

  /// Settles how the examples of this source are read. `idx` is null for the others.
  void read_account(Source source, const Data* idx);
  const io::ModelAccount& account() const { return network_ ? network_->account : own_account_; }
  /// Gives it the data's task and classes.
  void fit_to(const Data& data);

  // From `fit_to` on.

  const Adaptation& adaptation() const { return adaptation_; }
  Network& network() { return *network_; }
  /// Freezes what the flags name, and if `statistics` all batch norm that the network came with.
  void freeze(bool statistics);

  // From `freeze` on.

  const Model& model() const { return *model_; }
  nn::Layer& layer() const { return model_->layer(); }
  /// Those of its parameters that have these names.
  std::vector<Var> parameters_in(const std::set<std::string>& names) const;
  /// As an ONNX file, with its account and `trained_on` in its metadata.
  std::vector<std::byte> serialize();
  /// The settings "--model" and "the network", which differ for other weights and other operators.
  Notes identity() const;
  /// Tells its account, and what was changed.
  void report(Source source) const;

  /// All that it has been trained on, and is about to be.
  Sketch trained_on;

 private:
  void open(const std::optional<Shape>& size);
  void read_own_account(Source source, const Data* idx);
  void build_small_classifier(const Data& data);
  void fit_classifier(const Data& data);
  void fit_dense(const Data& data);
  void fit_as_version_1(const Data& data);

  const TrainFlags& flags_;
  Task task_;
  const EarlierRun* earlier_;
  const Listener& listener_;
  std::string name_;
  io::InputOptions input_;
  io::OnnxOptions onnx_options_;
  /// small-cnn has only an account until it is built.
  std::optional<Network> network_;
  io::ModelAccount own_account_;
  bool is_pretrained_ = false;
  /// It was tuned, but does not record on what.
  bool lacks_record_ = false;
  std::string first_weights_;
  Adaptation adaptation_;
  std::unique_ptr<Model> model_;
};

}  // namespace gradine::tasks
