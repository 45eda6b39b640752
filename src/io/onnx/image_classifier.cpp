// Networks as functions of pictures.
#include <gradine/io/heads.h>

#include "io/onnx/head.h"

namespace gradine::io {
namespace onnx {
namespace {

/// Each class has a sigmoid of its own.
bool has_independent_classes(const ModelAccount& account) {
  return account.activation == FinalActivation::sigmoid && account.output.product() > 1;
}

/// Binary cross-entropy against a row that is 1 at the label, for each example. That is the loss
/// against zeros, less the label's logit.
Var one_against_all(const Var& logits, const Var& labels) {
  const ReduceOptions over_classes{.axes = 1};
  const Var against_zeros = sum(binary_cross_entropy_with_logits(
                                    logits, detach(logits) * 0, {.reduction = LossReduction::none}),
                                over_classes);
  const Var log_sum_exp = mean(logits - log_softmax(logits), over_classes);
  return against_zeros - log_sum_exp +
         cross_entropy(logits, labels, {.reduction = LossReduction::none});
}

std::vector<Var> outputs_of(const Network& network, const ModelAccount& account, const Var& x,
                            bool training) {
  std::vector<Var> inputs{account.bgr ? slice(x, {.axes = 1, .step = -1}) : x};
  if (account.layout.value == InputLayout::nhwc) inputs[0] = permute(inputs[0], {0, 2, 3, 1});
  if (account.layout.value == InputLayout::nhw) inputs[0] = reshape(inputs[0], account.input(-1));
  if (network.graph().input_size() == 2 && network.graph().input(1).name().ends_with("mask")) {
    const Spec mask = inputs_for(network, account)[1].spec();
    Shape shape = mask.shape();
    shape[0] = x.shape()[0];
    inputs.push_back(broadcast(constant(1, mask.dtype()), shape));
  }
  return translate(network, inputs, training).outputs;
}

}  // namespace
}  // namespace onnx

std::vector<Var> outputs_for(const OnnxModel& model, const ModelAccount& account,
                             const Var& pictures) {
  const onnx::Network& network = onnx::Access::network_of(model);
  return onnx::within(network.source, [&] {
    return onnx::outputs_of(network, account, pictures, model.training());
  });
}

ImageClassifier::ImageClassifier(const OnnxModel& model, ModelAccount account)
    : network_(&onnx::Access::network_of(model)), account_(std::move(account)) {
  if (account_.classes.value.empty()) {
    fail<Unsupported>(network_->source, "is no classifier: it gives {} for each example",
                      to_string(account_.output));
  }
  // The state starts with the parameters.
  const std::vector<nn::NamedVar> state = model.state();
  const auto others = state.begin() + std::ssize(model.parameters());
  replace_state({state.begin(), others}, {others, state.end()});
}

Var ImageClassifier::forward(const Var& x) const {
  return onnx::within(network_->source, [&] {
    const Var logits = onnx::logits_of(onnx::outputs_of(*network_, account_, x, training())[0],
                                       account_.activation);
    // A sigmoid is the softmax of a logit beside a zero.
    return logits.shape()[1] == 1 ? pad(logits, {.axes = 1, .before = 1}) : logits;
  });
}

Var ImageClassifier::probabilities(const Var& logits) const {
  return onnx::has_independent_classes(account_) ? sigmoid(logits) : softmax(logits);
}

Loss ImageClassifier::loss() const {
  return onnx::has_independent_classes(account_) ? onnx::one_against_all : Loss();
}

}  // namespace gradine::io
