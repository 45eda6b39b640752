// From nodes to expressions, exactly as the nodes have it.
#pragma once

#include "io/onnx/importer.h"

namespace gradine::io::onnx {

/// Holds each value of a graph by its name. Expressions compute nothing until they are read, so it
/// also serves to find the shapes of a graph's values.
class Translator {
 public:
  /// Starts with the inputs and the initialisers of `graph`, of which the network has the weights.
  /// The graph, and each node that is run, must outlive it.
  Translator(const Network& network, const proto::GraphProto& graph, const std::vector<Var>& inputs,
             bool training = false);

  /// Only training needs the `site`. Errors name the node.
  void run(const proto::NodeProto& node, const Site* site = nullptr);
  void run(const proto::GraphProto& graph) {
    for (const proto::NodeProto& node : graph.node()) run(node);
  }

  /// The node with its inputs, which have been made.
  Node view(const proto::NodeProto& node, const Site* site = nullptr);
  Index opset() const { return around_.network.opset; }
  bool fixes_extents() const { return around_.fixes_extents; }
  bool has(const std::string& name) const { return values_.contains(name); }
  Value& value(const std::string& name);
  Shape shape(const std::string& name) { return value(name).spec().shape(); }
  Var expression(const std::string& name) { return value(name).expression(around_.network.dtype); }
  /// Makes an active value that no node is to make.
  void define(const std::string& name, const Var& var) { (values_[name] = var).active = true; }
  /// Makes an initialiser known.
  void define(const proto::TensorProto& tensor) { values_[tensor.name()] = decode(tensor); }
  /// Says so for the nodes that are run from now on.
  void set_batch_leads(bool leads) { around_.batch_leads = leads; }

 private:
  Node::Surroundings around_;
  std::unordered_map<std::string, Value> values_;
};

}  // namespace gradine::io::onnx
