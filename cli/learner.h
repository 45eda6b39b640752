#pragma once

#include "notes.h"

namespace gradine::cli {

/// What `train` trains: an ONNX network that is fitted to the data, or small-cnn.
class Learner {
 public:
  /// Reads the network, in the present scope. `earlier` may be null, and must outlive this.
  Learner(const TrainFlags& flags, const EarlierRun* earlier);

  /// Settles how the examples of this source are read. `idx` is null for the others.
  void read_account(Source source, const Data* idx);
  /// Gives it the data's classes, and freezes what is to be frozen. Returns the model's number for
  /// each class.
  std::vector<std::int64_t> fit_to(const Data& data, const Context& context);

  const io::ModelAccount& account() const { return network_ ? network_->account : own_account_; }
  /// From `fit_to` on.
  nn::Layer& layer() { return classifier_ ? static_cast<nn::Layer&>(*classifier_) : own_; }
  Loss loss() const { return classifier_ ? classifier_->loss() : Loss(); }
  /// As it is now, with its account and `trained_on` in its metadata.
  std::shared_ptr<const io::OnnxModel> as_onnx();

  /// The settings "--model" and "the network", which differ for other weights and other operators.
  Notes identity() const;
  /// Prints its account, and what was changed.
  void report(Source source);

  /// All that it has been trained on, and is about to be.
  Sketch trained_on;

 private:
  std::vector<std::int64_t> fit_network_to(const Data& data, const Context& context);
  std::vector<std::int64_t> fit_as_version_1(const Data& data);
  void freeze();

  const TrainFlags& flags_;
  const EarlierRun* earlier_;
  io::InputOptions input_;
  std::optional<Network> network_;
  std::optional<io::ImageClassifier> classifier_;
  nn::Sequential own_;
  io::ModelAccount own_account_;
  std::string first_weights_ = kSmallCnn;
  std::string change_of_head_;
};

}  // namespace gradine::cli
