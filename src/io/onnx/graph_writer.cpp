#include "io/onnx/graph_writer.h"

namespace gradine::io::onnx {

void set_attribute(proto::NodeProto& node, const Attribute& attribute) {
  using proto::AttributeProto;
  const auto& [name, value] = attribute;
  remove_attribute(node, name);
  AttributeProto& added = *node.add_attribute();
  added.set_name(std::string(name));
  if (const auto* integer = std::get_if<Index>(&value)) {
    added.set_type(AttributeProto::INT);
    added.set_i(*integer);
  } else if (const auto* real = std::get_if<double>(&value)) {
    added.set_type(AttributeProto::FLOAT);
    added.set_f(static_cast<float>(*real));
  } else if (const auto* text = std::get_if<std::string_view>(&value)) {
    added.set_type(AttributeProto::STRING);
    added.set_s(std::string(*text));
  } else {
    added.set_type(AttributeProto::INTS);
    for (const Index entry : std::get<Integers>(value)) added.add_ints(entry);
  }
}

void remove_attribute(proto::NodeProto& node, std::string_view name) {
  remove_where(*node.mutable_attribute(), [&](const auto& one) { return one.name() == name; });
}

void set_input(proto::NodeProto& node, int position, const std::string& name) {
  while (node.input_size() <= position) node.add_input();
  node.set_input(position, name);
}

void turn_into(proto::NodeProto& node, std::string_view op,
               const std::vector<std::string>& inputs) {
  node.set_op_type(std::string(op));
  node.mutable_input()->Assign(inputs.begin(), inputs.end());
  node.clear_attribute();
}

Names all_names(const proto::GraphProto& graph) {
  Names names = value_names(graph);
  for (const auto& node : graph.node()) names.insert(node.name());
  return names;
}

std::string GraphWriter::node(std::string_view op, std::vector<std::string> inputs,
                              const std::vector<Attribute>& attributes) {
  proto::NodeProto& added = *graph_.add_node();
  while (!inputs.empty() && inputs.back().empty()) inputs.pop_back();
  turn_into(added, op, inputs);
  added.set_name(fresh(fmt::format("{}_{}", op, graph_.node_size())));
  added.add_output(added.name());
  for (const Attribute& attribute : attributes) set_attribute(added, attribute);
  return added.name();
}

std::string GraphWriter::further_output() {
  proto::NodeProto& last = *graph_.mutable_node()->rbegin();
  return *last.add_output() = fresh_name(last.name(), taken_);
}

// A node, and not an initialiser, so that no importer takes it for a parameter.
std::string GraphWriter::literal(const Tensor& value) {
  std::string name = node("Constant", {});
  proto::AttributeProto& attribute = *graph_.mutable_node()->rbegin()->add_attribute();
  attribute.set_name("value");
  attribute.set_type(proto::AttributeProto::TENSOR);
  encode(value, *attribute.mutable_t());
  return name;
}

}  // namespace gradine::io::onnx
