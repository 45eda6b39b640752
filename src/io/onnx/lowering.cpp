// Rewrites If and sequences as plain nodes on tensors, so that no other code knows of them.
#include <set>

#include "io/onnx/graph_writer.h"
#include "io/onnx/subgraphs.h"
#include "io/onnx/translator.h"

namespace gradine::io::onnx {
namespace {

/// What a SplitToSequence node makes.
struct Sequence {
  std::string whole;
  Index axis = 0;
  /// Lists of where the parts start and end. Without them, a part is one index and loses the axis.
  std::string starts{};
  std::string ends{};
};

class Lowerer {
 public:
  /// The network's graph, which has given up its nodes, gets the plain ones. `taken` has all names
  /// in it, and `outer` those of its own values.
  Lowerer(Network& network, Names taken, Names outer)
      : network_(network),
        graph_(*network.model.mutable_graph()),
        out_(graph_, std::move(taken), "gradine.lowered/"),
        outer_(std::move(outer)) {
    for (const auto& input : graph_.input()) from_input_.insert(input.name());
  }

  void add(proto::NodeProto node) {
    const int first = graph_.node_size();
    const auto is_sequence = [&](const std::string& name) { return sequences_.contains(name); };
    if (node.op_type() == "If") return add_if(node);
    within(describe(node), [&] {
      if (node.op_type() == "SplitToSequence") return add_sequence(node);
      if (node.op_type() == "SequenceAt") turn_into_part(node);
      expect<Unsupported>(std::ranges::none_of(node.input(), is_sequence),
                          "it reads a sequence, which is supported only for SequenceAt");
      *graph_.add_node() = std::move(node);
    });
    follow_input(first);
  }

  void finish() const {
    for (const auto& output : graph_.output()) {
      expect<Unsupported>(!sequences_.contains(output.name()),
                          "the output '{}' is a sequence, which is not supported",
                          excerpt(output.name()));
    }
  }

 private:
  void follow_input(int first_node) {
    for (int i = first_node; i < graph_.node_size(); ++i) {
      const proto::NodeProto& node = graph_.node(i);
      if (std::ranges::any_of(node.input(), [&](auto& n) { return from_input_.contains(n); })) {
        from_input_.insert(node.output().begin(), node.output().end());
        from_input_.erase("");
      }
    }
  }

  std::string number(Index value) {
    return out_.literal(ops::reshape(known_integers({value}), Shape()));
  }

  std::string as_list(const std::string& x) {
    const std::string wide = out_.node("Cast", {x}, {{"to", Index{proto::TensorProto::INT64}}});
    return out_.node("Reshape", {wide, out_.literal(Integers{-1})});
  }

  /// The lengths, be they one number or all, are repeated until they cover the axis.
  void add_sequence(const proto::NodeProto& node) {
    expect(node.output_size() == 1, "it has {} outputs, expected 1", node.output_size());
    Sequence& sequence = sequences_[node.output(0)];
    sequence = {input_name(node, 0), integer_attribute(node, "axis", 0)};
    const std::string& given = input_name(node, 1);
    if (given.empty() && integer_attribute(node, "keepdims", 1) == 0) return;

    const std::string lengths = as_list(given.empty() ? number(1) : given);
    const std::string total = out_.node("ReduceSum", {lengths});
    const std::string extent =
        out_.node("Gather", {out_.node("Shape", {sequence.whole}), number(sequence.axis)});
    const std::string rounded_up = out_.node("Add", {extent, out_.node("Sub", {total, number(1)})});
    const std::string all = out_.node("Tile", {lengths, out_.node("Div", {rounded_up, total})});
    sequence.ends = out_.node("CumSum", {all, number(0)});
    sequence.starts = out_.node("Sub", {sequence.ends, all});
  }

  void turn_into_part(proto::NodeProto& node) {
    const auto found = sequences_.find(input_name(node, 0));
    expect<Unsupported>(found != sequences_.end(),
                        "it is supported only on what SplitToSequence makes");
    const auto& [whole, axis, starts, ends] = found->second;
    const std::string position = as_list(input_name(node, 1));
    if (starts.empty()) {
      turn_into(node, "Gather", {whole, out_.node("Gather", {position, number(0)})});
      return set_attribute(node, {"axis", axis});
    }
    turn_into(node, "Slice",
              {whole, out_.node("Gather", {starts, position}),
               out_.node("Gather", {ends, position}), out_.literal(Integers{axis})});
  }

  /// At the file's own shapes.
  Tensor known_value(const std::string& name) {
    if (!trace_) trace_.emplace(network_, graph_, example_inputs(network_));
    for (; traced_ < graph_.node_size(); ++traced_) trace_->run(graph_.node(traced_));
    return trace_->value(name).known;
  }

  /// Takes the branch out of the node, and renames its values where the graph has their names.
  proto::GraphProto taken_branch(proto::NodeProto& node, const Tensor& condition) {
    expect<Unsupported>(static_cast<bool>(condition),
                        "it is supported only with a condition that is a constant, or computed "
                        "from shapes");
    expect(condition.count() == 1, "its condition has {} values, expected one", condition.count());
    const std::string_view name = condition.values()[0] != 0 ? "then_branch" : "else_branch";
    remove_where(*node.mutable_attribute(), [&](auto& one) { return one.name() != name; });
    expect(node.attribute_size() == 1 && node.attribute(0).has_g(), "it has no {}", name);
    proto::GraphProto& branch = *node.mutable_attribute(0)->mutable_g();
    expect(branch.input_size() == 0 && branch.output_size() == node.output_size(),
           "its {} has {} inputs and {} outputs, expected 0 and {}", name, branch.input_size(),
           branch.output_size(), node.output_size());
    check_operators(branch);

    const Names own = value_names(branch);
    std::unordered_map<std::string, std::string> names;
    for (const std::string& value : std::set(own.begin(), own.end())) {
      if (!outer_.insert(value).second) names[value] = out_.fresh(value);
    }
    for_each_name(node, [&](std::string& value) {
      if (names.contains(value)) value = names[value];
    });
    return std::move(branch);
  }

  void add_if(proto::NodeProto& node) {
    const std::string condition = input_name(node, 0);
    const auto outputs = node.output();
    const Tensor holds = known_value(condition);
    proto::GraphProto branch = within(describe(node), [&] { return taken_branch(node, holds); });
    for (proto::TensorProto& tensor : *branch.mutable_initializer()) {
      const proto::TensorProto& moved = *graph_.add_initializer() = std::move(tensor);
      trace_->define(moved);
    }
    for (proto::NodeProto& inner : *branch.mutable_node()) add(std::move(inner));
    for (int i = 0; i < outputs.size(); ++i) {
      proto::NodeProto result;
      const std::string& value = branch.output(i).name();
      turn_into(result, "Identity", {value});
      if (from_input_.contains(condition) && !sequences_.contains(value)) {
        turn_into(result, "Reshape", {value, shape_while(value, condition, holds)});
      }
      result.add_output(outputs[i]);
      add(std::move(result));
    }
  }

  /// The shape of `x`, from a Gather that fails in any runtime once `condition` is not as it was.
  /// So an input of another size never takes the wrong branch.
  std::string shape_while(const std::string& x, const std::string& condition, const Tensor& was) {
    const int first = graph_.node_size();
    const std::string has_changed = as_list(out_.node("Xor", {condition, out_.literal(was)}));
    const std::string row =
        out_.node("Expand", {out_.node("Shape", {x}), out_.literal(Integers{1, 1})});
    const std::string shape =
        out_.node("Gather", {row, out_.node("Gather", {has_changed, number(0)})});
    graph_.mutable_node()->rbegin()->set_name(
        out_.fresh("an If takes its other branch at this size"));
    follow_input(first);
    return shape;
  }

  Network& network_;
  proto::GraphProto& graph_;
  GraphWriter out_;
  Names outer_;
  std::unordered_map<std::string, Sequence> sequences_;
  /// The values that depend on an input, if only on its shape.
  Names from_input_;
  /// It has run the first `traced_` nodes.
  std::optional<Translator> trace_;
  int traced_ = 0;
};

}  // namespace

bool is_lowered(const proto::NodeProto& node) {
  const std::string& op = node.op_type();
  return is_standard_domain(node.domain()) &&
         (op == "If" || op == "SplitToSequence" || op == "SequenceAt");
}

void lower_nodes(Network& network) {
  proto::GraphProto& graph = *network.model.mutable_graph();
  if (std::ranges::none_of(graph.node(), is_lowered)) return;
  Names taken = nested_names(graph);
  taken.merge(all_names(graph));
  Names outer = value_names(graph);
  google::protobuf::RepeatedPtrField<proto::NodeProto> nodes;
  nodes.Swap(graph.mutable_node());
  Lowerer lowerer(network, std::move(taken), std::move(outer));
  for (proto::NodeProto& node : nodes) lowerer.add(std::move(node));
  lowerer.finish();
  check_structure(network);
}

}  // namespace gradine::io::onnx
