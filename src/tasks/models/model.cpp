#include "tasks/models/model.h"

#include <algorithm>
#include <cmath>

#include "tasks/budget.h"

namespace gradine::tasks {

bool Outputs::are_numbers() const {
  for (std::size_t i = 0; i < batch.size(); ++i) {
    if (!std::ranges::all_of((*this)[i], [](float x) { return std::isfinite(x); })) return false;
  }
  return true;
}

std::unique_ptr<Model> Model::of(Network& network) {
  return std::array{make_classifier, make_detector, make_segmenter}.at(
      static_cast<std::size_t>(network.purpose.task))(network);
}

Inference::Inference(const std::vector<Var>& outputs) : program_(outputs) {
  for (const Var& output : outputs) specs_.emplace_back(output.shape());
}

const std::vector<Tensor>& Inference::run() {
  while (outputs_.size() < specs_.size())
    outputs_.push_back(Tensor::empty(specs_[outputs_.size()]));
  program_.run_into(outputs_);
  return outputs_;
}

Inference Model::program_for(const Var& pictures, const Context& context) const {
  const nn::EvaluationMode mode(layer());
  Inference program = about(network_.file, [&] { return Inference(results(pictures).outputs); });
  if (context.device == Device::cpu) {
    require_memory(program.planned_bytes() + bytes_of({pictures}) + bytes_of(layer()),
                   fmt::format("{} on an input of {}", network_.file, to_string(pictures.shape())));
  }
  return program;
}

Scores Model::scores(const Tally& tally) const {
  const std::int64_t examples = std::ssize(tally.examples);
  Scores scores{.loss = tally.loss / static_cast<double>(examples), .examples = examples};
  measure(tally, scores);
  return scores;
}

void Model::select(Prediction& prediction, const AnswerFlags& flags) const {
  const Purpose& purpose = network_.purpose;
  std::vector<Guess>& guesses = prediction.guesses;
  const bool has_one_label = purpose.task == Task::classify && !purpose.is_multi_label;
  if (purpose.task == Task::segment) return;
  const double threshold = flags.threshold.value_or(has_one_label ? 0 : purpose.threshold);
  std::erase_if(guesses, [&](const Guess& guess) { return guess.score < threshold; });
  if (has_one_label) guesses.resize(std::min<std::size_t>(guesses.size(), flags.top));
}

Var constant_of(const ClassWeights& weights) {
  return constant(Tensor::from_values(Spec({std::ssize(weights)}), weights));
}

void sort_by_score(std::vector<Guess>& guesses) {
  std::ranges::sort(guesses, {},
                    [](const Guess& guess) { return std::pair(-guess.score, guess.label); });
}

}  // namespace gradine::tasks
