#include <gradine/io/account.h>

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

}  // namespace
}  // namespace onnx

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
    Var pictures = account_.bgr ? slice(x, {.axes = 1, .step = -1}) : x;
    if (account_.layout.value == InputLayout::nhwc) pictures = permute(pictures, {0, 2, 3, 1});
    if (account_.layout.value == InputLayout::nhw) pictures = reshape(pictures, account_.input(-1));
    const Var logits = onnx::logits_of(translate(*network_, {pictures}, training()).outputs[0],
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
