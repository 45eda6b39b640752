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
  explicit Links(const proto::GraphProto& graph);

  /// The node's number, or -1 for an input or an initialiser.
  int maker(const std::string& value) const;
  /// Null unless a node of this operator makes the value.
  const proto::NodeProto* made_by(const std::string& value, std::string_view op) const;
  /// In the nodes' order, without those that need only its shape or its type.
  std::span<const Use> uses(const std::string& value) const;
  /// The tensor of an initialiser or a Constant node, or else null.
  const proto::TensorProto* literal(const std::string& value) const;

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
