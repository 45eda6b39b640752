#include "io/onnx/batch.h"

namespace gradine::io::onnx {

void Rewriter::keep(const proto::NodeProto& node, int origin) {
  finish();
  *out_.graph.add_node() = node;
  out_.origins.push_back(origin);
}

std::string Rewriter::list(const Integers& values) {
  std::string& name = lists_[values];
  if (name.empty()) name = literal(values);
  return name;
}

std::string Rewriter::part(const std::string& list_name, Index begin, Index end) {
  return node("Slice", {list_name, list({begin}), list({end})});
}

std::string Rewriter::joined(const std::vector<std::string>& lists) {
  return node("Concat", lists, {{"axis", Index{0}}});
}

bool Rewriter::takes_axes_as_input(std::string_view op) const {
  return opset_ >= (op.starts_with("Reduce") && op != "ReduceSum" ? 18 : 13);
}

std::string Rewriter::along(std::string_view op, const std::string& x, const Integers& axes) {
  if (axes.empty()) return x;
  return takes_axes_as_input(op) ? node(op, {x, list(axes)}) : node(op, {x}, {{"axes", axes}});
}

void Rewriter::set_axes(proto::NodeProto& node, const Integers& axes) {
  if (axes.empty()) {
    turn_into(node, node.op_type() == "ReduceL2" ? "Abs" : "Identity", {node.input(0)});
  } else if (takes_axes_as_input(node.op_type()) || node.input_size() > 1) {
    set_input(node, 1, list(axes));
  } else {
    set_attribute(node, {"axes", axes});
  }
}

void Rewriter::answer_from(proto::NodeProto& node, const Node& original, const std::string& shape) {
  if (node.op_type() == "Size") {
    turn_into(node, "ReduceProd", {shape});
    set_attribute(node, {"keepdims", Index{0}});
  } else {
    turn_into(
        node, "Slice",
        {shape, list({original.integer("start", 0)}), list({original.integer("end", kMaxExtent)})});
  }
}

}  // namespace gradine::io::onnx
