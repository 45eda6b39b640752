// Walks over a node and the graphs in its attributes, such as the branches of an If.
#pragma once

#include "io/onnx/proto.h"

namespace gradine::io::onnx {

inline std::vector<proto::GraphProto*> subgraphs_of(proto::NodeProto& node) {
  std::vector<proto::GraphProto*> graphs;
  for (proto::AttributeProto& attribute : *node.mutable_attribute()) {
    if (attribute.has_g()) graphs.push_back(attribute.mutable_g());
  }
  return graphs;
}

/// Calls `visit`, which may change it, on the name of each value that the node reads or makes, and
/// of each in its subgraphs.
template <class Visit>
void for_each_name(proto::NodeProto& node, const Visit& visit) {
  for (auto* const list : {node.mutable_input(), node.mutable_output()}) {
    for (std::string& name : *list) {
      if (!name.empty()) visit(name);
    }
  }
  for (proto::GraphProto* const graph : subgraphs_of(node)) {
    for (auto& input : *graph->mutable_input()) visit(*input.mutable_name());
    for (auto& tensor : *graph->mutable_initializer()) visit(*tensor.mutable_name());
    for (auto& inner : *graph->mutable_node()) for_each_name(inner, visit);
    for (auto& output : *graph->mutable_output()) visit(*output.mutable_name());
  }
}

/// The names of the values of the graph and of its subgraphs.
inline Names nested_names(proto::GraphProto& graph) {
  Names names = value_names(graph);
  for (proto::NodeProto& node : *graph.mutable_node()) {
    for_each_name(node, [&](const std::string& name) { names.insert(name); });
  }
  return names;
}

}  // namespace gradine::io::onnx
