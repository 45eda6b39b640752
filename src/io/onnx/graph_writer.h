// Adds nodes to a graph, for the exporter and for the rewrites of a file's graph.
#pragma once

#include <variant>

#include "io/onnx/tensors.h"

namespace gradine::io::onnx {

struct Attribute {
  std::string_view name;
  std::variant<Index, double, std::string_view, Integers> value;
};

/// Replaces any attribute of that name.
void set_attribute(proto::NodeProto& node, const Attribute& attribute);
void remove_attribute(proto::NodeProto& node, std::string_view name);
/// Inputs before it that the node lacks are left out.
void set_input(proto::NodeProto& node, int position, const std::string& name);
/// Makes it another operator on these inputs, with its name and its outputs and no attributes.
void turn_into(proto::NodeProto& node, std::string_view op, const std::vector<std::string>& inputs);

/// The names of all values and all nodes.
Names all_names(const proto::GraphProto& graph);

/// Values are given by name, and "" is an input that is left out.
class GraphWriter {
 public:
  /// The nodes and their results get names that start with `prefix`, and are not `taken`.
  GraphWriter(proto::GraphProto& graph, Names taken, std::string prefix = "")
      : graph_(graph), taken_(std::move(taken)), prefix_(std::move(prefix)) {}

  std::string node(std::string_view op, std::vector<std::string> inputs,
                   const std::vector<Attribute>& attributes = {});
  /// Gives the last node one more output.
  std::string further_output();
  std::string literal(const Tensor& value);
  std::string literal(const Integers& values) { return literal(known_integers(values)); }
  std::string fresh(const std::string& wanted) { return fresh_name(prefix_ + wanted, taken_); }

 private:
  proto::GraphProto& graph_;
  Names taken_;
  std::string prefix_;
};

}  // namespace gradine::io::onnx
