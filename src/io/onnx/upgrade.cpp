// Brings opsets 7 to 10 to 11, so that no other code knows of them.
#include "io/onnx/graph_writer.h"
#include "io/onnx/importer.h"

namespace gradine::io::onnx {
namespace {

constexpr Index kUpgradedOpset = 11;
constexpr Index kUpgradedIrVersion = 6;

/// The type of each floating value that a node makes, as far as the types of its inputs tell.
class RealTypes {
 public:
  explicit RealTypes(const proto::GraphProto& graph) {
    for (const auto& input : graph.input()) {
      types_[input.name()] = input.type().tensor_type().elem_type();
    }
    for (const auto& tensor : graph.initializer()) types_[tensor.name()] = tensor.data_type();
    for (const auto& node : graph.node()) {
      Index type = types_[input_name(node, node.op_type() == "Where" ? 1 : 0)];
      if (node.op_type() == "Cast") type = integer_attribute(node, "to", 0);
      for (const auto& attribute : node.attribute()) {
        if (attribute.has_t()) type = attribute.t().data_type();
      }
      for (const std::string& output : node.output()) types_[output] = type;
    }
  }

  DType of(const std::string& value) const {
    const Index type = types_.at(value);
    if (type == proto::TensorProto::FLOAT16) return DType::f16;
    return type == proto::TensorProto::DOUBLE ? DType::f64 : DType::f32;
  }

 private:
  std::unordered_map<std::string, Index> types_;
};

class Upgrader {
 public:
  /// `old` has the nodes that `graph` is to get.
  Upgrader(proto::GraphProto& graph, const proto::GraphProto& old, Index opset)
      : graph_(graph), out_(graph, all_names(old), "gradine.opset/"), types_(old), opset_(opset) {
    for (const auto& node : old.node()) read_.insert(node.input().begin(), node.input().end());
    for (const auto& output : old.output()) read_.insert(output.name());
  }

  void add(proto::NodeProto node) {
    const std::string op = is_standard_domain(node.domain()) ? node.op_type() : "";
    if (op == "BatchNormalization") {
      // What it says follows from the shapes of the weights.
      remove_attribute(node, "spatial");
    } else if (op == "Clip") {
      move_number(node, "min", 1);
      move_number(node, "max", 2);
    } else if (op == "Dropout" && node.output_size() == 2 && !read_.contains(node.output(1))) {
      // The mask changed its type.
      node.mutable_output()->RemoveLast();
    } else if (op == "Pad") {
      move_list(node, "pads", 1);
      move_number(node, "value", 2);
    } else if (op == "If") {
      refuse<Unsupported>("it is supported only from opset {} on", kUpgradedOpset);
    } else if (op == "Scatter") {
      node.set_op_type("ScatterElements");
    } else if (op == "TopK" && opset_ < 10) {
      set_input(node, 1, out_.literal(Integers{integer_attribute(node, "k", -1)}));
      remove_attribute(node, "k");
    } else if (op == "Slice" && opset_ < 10) {
      move_list(node, "starts", 1);
      move_list(node, "ends", 2);
      move_list(node, "axes", 3);
    } else if (op == "Upsample" || op == "Resize") {
      upgrade_resize(node);
    }
    *graph_.add_node() = std::move(node);
  }

 private:
  /// These two turn an attribute, if the node has it, into an input.
  void move_list(proto::NodeProto& node, std::string_view name, int position) {
    const auto* list = find_attribute(node, name, proto::AttributeProto::INTS);
    if (list == nullptr) return;
    set_input(node, position, out_.literal(Integers(list->ints().begin(), list->ints().end())));
    remove_attribute(node, name);
  }

  void move_number(proto::NodeProto& node, std::string_view name, int position) {
    const auto* number = find_attribute(node, name, proto::AttributeProto::FLOAT);
    if (number == nullptr) return;
    const DType dtype = types_.of(input_name(node, 0));
    set_input(node, position, out_.literal(known_tensor({}, dtype, {number->f()})));
    remove_attribute(node, name);
  }

  std::string floats(const std::vector<double>& values) {
    return out_.literal(known_tensor({std::ssize(values)}, DType::f32, values));
  }

  void upgrade_resize(proto::NodeProto& node) {
    const auto* listed = find_attribute(node, "scales", proto::AttributeProto::FLOATS);
    std::string scales = listed != nullptr
                             ? floats({listed->floats().begin(), listed->floats().end()})
                             : input_name(node, 1);
    const auto* given = find_attribute(node, "mode", proto::AttributeProto::STRING);
    std::string mode = given != nullptr ? given->s() : "nearest";
    if (mode == "bilinear") mode = "linear";

    const Attribute coordinates{"coordinate_transformation_mode", "asymmetric"};
    const std::string no_region = floats({});
    std::string x = input_name(node, 0);
    if (node.op_type() == "Resize" && mode == "nearest") {
      // It rounds up along axes that shrink, and down along those that grow.
      const std::string one = floats({1});
      x = out_.node("Resize", {x, no_region, out_.node("Min", {scales, one})},
                    {coordinates, {"nearest_mode", "ceil"}});
      scales = out_.node("Max", {scales, one});
    }
    turn_into(node, "Resize", {x, no_region, scales});
    for (const Attribute& one : {coordinates, {"mode", mode}, {"nearest_mode", "floor"}}) {
      set_attribute(node, one);
    }
  }

  proto::GraphProto& graph_;
  GraphWriter out_;
  RealTypes types_;
  Index opset_;
  Names read_;
};

}  // namespace

void upgrade_opset(Network& network) {
  if (network.opset >= kUpgradedOpset) return;
  proto::GraphProto& graph = *network.model.mutable_graph();
  proto::GraphProto upgraded;
  Upgrader upgrader(upgraded, graph, network.opset);
  for (proto::NodeProto& node : *graph.mutable_node()) {
    within(describe(node), [&] { upgrader.add(std::move(node)); });
  }
  graph.mutable_node()->Swap(upgraded.mutable_node());
  prune(graph);

  network.opset = kUpgradedOpset;
  for (auto& set : *network.model.mutable_opset_import()) {
    if (is_standard_domain(set.domain())) set.set_version(kUpgradedOpset);
  }
  network.model.set_ir_version(std::max(network.model.ir_version(), kUpgradedIrVersion));
}

}  // namespace gradine::io::onnx
