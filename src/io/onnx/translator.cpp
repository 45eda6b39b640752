#include "io/onnx/translator.h"

namespace gradine::io::onnx {

Translator::Translator(const Network& network, const proto::GraphProto& graph,
                       const std::vector<Var>& inputs, bool training)
    : around_{network, training} {
  for (int i = 0; i < graph.input_size(); ++i) define(graph.input(i).name(), inputs[i]);
  for (const Weight& weight : network.weights) values_[weight.name] = weight.var;
  for (const proto::TensorProto& tensor : graph.initializer()) {
    if (!has(tensor.name())) define(tensor);
  }
}

void Translator::run(const proto::NodeProto& node, const Site* site) {
  within(describe(node), [&] {
    const Node translated = view(node, site);
    const std::vector<Value> results = folded(translated, built(translated));
    const bool is_active = translated.is_active();
    for (int i = 0; i < std::min<Index>(node.output_size(), std::ssize(results)); ++i) {
      to_shape(results[i].spec().shape());
      (values_[node.output(i)] = results[i]).active = is_active;
    }
  });
}

Node Translator::view(const proto::NodeProto& node, const Site* site) {
  std::vector<Value*> inputs;
  for (const std::string& name : node.input()) {
    inputs.push_back(name.empty() ? nullptr : &value(name));
  }
  return {around_, node, site, std::move(inputs)};
}

Value& Translator::value(const std::string& name) {
  const auto found = values_.find(name);
  if (found != values_.end()) return found->second;
  refuse<Unsupported>("it needs '{}', an optional output that is not supported", excerpt(name));
}

}  // namespace gradine::io::onnx
