// Whether a network's output is logits or probabilities, and the way from one to the other.
#include "io/onnx/head.h"

namespace gradine::io::onnx {
namespace {

/// Keeps a logarithm finite, in f16 too.
constexpr double kLeastProbability = 1e-7;

/// Of probabilities, these give probabilities again: moved, scaled or averaged.
bool keeps_probabilities(const proto::NodeProto& node) {
  return is_one_of(node,
                   {"Add",           "AveragePool", "Cast",      "Clip",     "Concat",
                    "Div",           "Dropout",     "Flatten",   "Gather",   "GlobalAveragePool",
                    "GlobalMaxPool", "Identity",    "Max",       "Mul",      "ReduceMax",
                    "ReduceMean",    "ReduceSum",   "Reshape",   "Slice",    "Squeeze",
                    "Sub",           "Sum",         "Transpose", "Unsqueeze"});
}

bool is_softmax(const Links& links, const proto::NodeProto& node) {
  const std::string& x = input_name(node, 0);
  if (node.op_type() == "Exp") return links.made_by(x, "LogSoftmax") != nullptr;
  if (node.op_type() != "Div") return node.op_type() == "Softmax";
  const proto::NodeProto* const total = links.made_by(input_name(node, 1), "ReduceSum");
  return links.made_by(x, "Exp") != nullptr && total != nullptr && input_name(*total, 0) == x;
}

/// What makes `y`, looking through reshapes.
Operation last_operation(const Var& y) {
  Operation last = operation_of(y);
  while (last.op == "reshape") last = operation_of(last.operands[0]);
  return last;
}

}  // namespace

FinalActivation final_activation(const Network& network) {
  const Links links(network.graph());
  // A value that is not in here has had none.
  std::unordered_map<std::string, FinalActivation> passed;
  for (const proto::NodeProto& node : network.graph().node()) {
    std::vector<FinalActivation> given;
    for (const std::string& name : node.input()) {
      if (network.active.contains(name)) given.push_back(passed[name]);
    }
    if (is_softmax(links, node)) {
      passed[node.output(0)] = FinalActivation::softmax;
    } else if (node.op_type() == "Sigmoid") {
      passed[node.output(0)] = FinalActivation::sigmoid;
    } else if (keeps_probabilities(node) && !given.empty() &&
               std::ranges::count(given, given[0]) == std::ssize(given)) {
      passed[node.output(0)] = given[0];
    }
  }
  return passed[network.graph().output(0).name()];
}

Var without_softmax(const Var& y) {
  const Shape shape = y.shape();
  if (shape.size() < 2) return y;
  const bool is_flat = Shape(std::span(shape).subspan(2)).product() == 1;
  const Operation last = is_flat ? last_operation(y) : operation_of(y);
  Var logits = y;
  if (last.op == "softmax" || last.op == "log_softmax") {
    const Shape from = last.operands[0].shape();
    const Index axis = std::any_cast<SoftmaxOptions>(last.options).axis;
    const bool over_classes =
        is_flat ? from[axis < 0 ? axis + from.size() : axis] == shape[1] : axis == 1;
    if (over_classes) logits = last.operands[0];
  }
  return is_flat && logits.spec().rank() != 2 ? reshape(logits, {-1, shape[1]}) : logits;
}

Var logits_of(const Var& output, FinalActivation activation) {
  const Index width = output.spec().rank() < 2 ? 1 : output.spec().count() / output.shape()[0];
  const auto as_rows = [&](const Var& x) {
    return x.spec().rank() == 2 && x.shape()[1] == width ? x : reshape(x, {-1, width});
  };
  const Var y = as_rows(output);
  if (activation == FinalActivation::sigmoid) {
    const Operation last = last_operation(y);
    if (last.op == "sigmoid") return as_rows(last.operands[0]);
    return log(y + kLeastProbability) - log(1 - y + kLeastProbability);
  }
  const Var logits = without_softmax(y);
  return activation == FinalActivation::softmax && logits == y ? log(y + kLeastProbability)
                                                               : logits;
}

}  // namespace gradine::io::onnx
