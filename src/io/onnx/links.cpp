#include "io/onnx/links.h"

namespace gradine::io::onnx {

Links::Links(const proto::GraphProto& graph) : graph_(graph) {
  for (const proto::TensorProto& tensor : graph.initializer()) literals_[tensor.name()] = &tensor;
  for (int i = 0; i < graph.node_size(); ++i) {
    const proto::NodeProto& node = graph.node(i);
    for (const std::string& name : node.output()) {
      if (!name.empty()) makers_[name] = i;
    }
    for (int j = 0; j < node.input_size(); ++j) {
      if (slot_of(node, j) != Slot::spec) uses_[node.input(j)].push_back({i, j});
    }
    if (node.op_type() == "Constant" && node.attribute_size() == 1 && node.attribute(0).has_t()) {
      literals_[node.output(0)] = &node.attribute(0).t();
    }
  }
}

int Links::maker(const std::string& value) const {
  const auto found = makers_.find(value);
  return found != makers_.end() ? found->second : -1;
}

const proto::NodeProto* Links::made_by(const std::string& value, std::string_view op) const {
  const int node = maker(value);
  return node >= 0 && graph_.node(node).op_type() == op ? &graph_.node(node) : nullptr;
}

std::span<const Use> Links::uses(const std::string& value) const {
  const auto found = uses_.find(value);
  return found != uses_.end() ? found->second : std::span<const Use>();
}

const proto::TensorProto* Links::literal(const std::string& value) const {
  const auto found = literals_.find(value);
  return found != literals_.end() ? found->second : nullptr;
}

}  // namespace gradine::io::onnx
