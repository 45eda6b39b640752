// A network that does one task: its targets, its loss, its answers and how they are judged.
#pragma once

#include "tasks/data/data.h"
#include "tasks/models/network.h"
#include "tasks/models/tally.h"

namespace gradine::tasks {

/// What a model computes for a batch.
struct Results {
  /// What its answers are read from.
  std::vector<Var> outputs;
  /// A classifier's outputs are probabilities, which are too coarse for its loss.
  Var logits{};
};

/// The outputs of one example, among those of its batch.
struct Outputs {
  std::span<const float> operator[](std::size_t output) const {
    const std::int64_t size = batch[output].count() / batch[output].shape()[0];
    return {batch[output].data<float>() + example * size, static_cast<std::size_t>(size)};
  }
  /// None is NaN, or infinitely large.
  bool are_numbers() const;

  std::span<const Tensor> batch;
  std::int64_t example = 0;
};

/// A weight in the loss for each class, or none for all alike.
using ClassWeights = std::vector<double>;

/// A model's outputs, compiled for one input.
class Inference {
 public:
  explicit Inference(const std::vector<Var>& outputs);

  /// Row-major f32 on the CPU, which the next run overwrites.
  const std::vector<Tensor>& run();
  std::size_t planned_bytes() const { return program_.planned_bytes(); }

 private:
  Program program_;
  std::vector<Spec> specs_;
  std::vector<Tensor> outputs_;
};

class Model {
 public:
  /// The one for the network's purpose. The network must outlive it, and keep its graph. Throws for
  /// a backbone, and for anything else that gives no answers.
  static std::unique_ptr<Model> of(Network& network);
  virtual ~Model() = default;

  Network& network() const { return network_; }
  const io::ModelAccount& account() const { return network_.account; }
  const std::vector<std::string>& classes() const { return account().classes.value; }
  /// It has all of the state, and its mode is the model's.
  virtual nn::Layer& layer() const { return network_.model; }

  /// For pictures [N, C, H, W].
  virtual Results results(const Var& pictures) const = 0;
  /// The outputs in evaluation mode. Throws if there is not the memory for them.
  Inference program_for(const Var& pictures, const Context& context) const;
  /// The mean over the batch.
  virtual Var loss(const Results& results, std::span<const Var> targets,
                   const ClassWeights& weights) const = 0;

  /// Of one example of this set.
  virtual std::vector<Spec> target_specs(const io::LabelledSet& set) const = 0;
  /// Writes what the window shows of the picture's labels into tensors that hold zeros.
  virtual void write_targets(const io::LabelledPicture& picture, const io::LabelledSet& set,
                             const io::Window& window, std::span<const Tensor> targets) const = 0;
  /// What those targets say, as a perfect answer in the example's pixels.
  virtual Prediction truth_in(std::span<const Tensor> targets) const = 0;

  /// All guesses whatever their scores, for a picture of this size.
  virtual Prediction answer(const Outputs& outputs, std::int64_t width,
                            std::int64_t height) const = 0;
  /// Adds the example of this number to the tally.
  virtual void judge(std::int64_t index, const Outputs& outputs, const io::LabelledPicture& truth,
                     const io::LabelledSet& set, Tally& tally) const = 0;
  Scores scores(const Tally& tally) const;

  /// Keeps the guesses that the flags ask for.
  void select(Prediction& prediction, const AnswerFlags& flags) const;

 protected:
  explicit Model(Network& network) : network_(network) {}

  /// Sets the figures, of each class and of all.
  virtual void measure(const Tally& tally, Scores& scores) const = 0;

 private:
  Network& network_;
};

std::unique_ptr<Model> make_classifier(Network& network);
std::unique_ptr<Model> make_detector(Network& network);
std::unique_ptr<Model> make_segmenter(Network& network);

/// A constant with one number for each class.
Var constant_of(const ClassWeights& weights);
/// By falling score, and then by label.
void sort_by_score(std::vector<Guess>& guesses);

}  // namespace gradine::tasks
