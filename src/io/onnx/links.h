// Who makes each value of a graph, and who reads it.
#pragma once

#include "io/onnx/importer.h"

namespace gradine::io::onnx {

/// One input of one node.
struct Use {
  int node = 0;
  int position = 0;
};

/// An index of a graph as it is when this is made.
class Links {
 public:
  explicit Links(const proto::GraphProto& graph) : graph_(graph) {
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

  /// The node's number, or -1 for an input or an initialiser.
  int maker(const std::string& value) const {
    const auto found = makers_.find(value);
    return found != makers_.end() ? found->second : -1;
  }

  /// Null unless a node of this operator makes the value.
  const proto::NodeProto* made_by(const std::string& value, std::string_view op) const {
    const int node = maker(value);
    return node >= 0 && graph_.node(node).op_type() == op ? &graph_.node(node) : nullptr;
  }

  /// In the nodes' order, without those that need only its shape or its type.
  std::span<const Use> uses(const std::string& value) const {
    const auto found = uses_.find(value);
    return found != uses_.end() ? found->second : std::span<const Use>();
  }

  /// The tensor of an initialiser or a Constant node, or else null.
  const proto::TensorProto* literal(const std::string& value) const {
    const auto found = literals_.find(value);
    return found != literals_.end() ? found->second : nullptr;
  }

 private:
  const proto::GraphProto& graph_;
  std::unordered_map<std::string, int> makers_;
  std::unordered_map<std::string, std::vector<Use>> uses_;
  std::unordered_map<std::string, const proto::TensorProto*> literals_;
};

inline bool is_one_of(const proto::NodeProto& node, std::initializer_list<std::string_view> ops) {
  return std::ranges::find(ops, node.op_type()) != ops.end();
}

inline bool is_product(const proto::NodeProto& node) {
  return is_one_of(node, {"Conv", "Gemm", "MatMul"});
}

}  // namespace gradine::io::onnx
