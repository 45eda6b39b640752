// Local functions: each call is replaced by a copy of the function's nodes.
#include <map>

#include "io/onnx/graph_writer.h"
#include "io/onnx/network.h"
#include "io/onnx/subgraphs.h"

namespace gradine::io::onnx {
namespace {

using Nodes = google::protobuf::RepeatedPtrField<proto::NodeProto>;
using Attributes = std::map<std::string, proto::AttributeProto>;

// Fields that are newer than Debian's onnx.proto.
constexpr int kNodeOverload = 8;
constexpr int kFunctionDefaults = 11;
constexpr int kFunctionOverload = 13;

std::string overload_of(const google::protobuf::MessageLite& message, int field) {
  const std::vector<std::string> given = fields_numbered(message, field);
  return given.empty() ? "" : given.back();
}

/// Gives the attributes that refer to a function's their values. Those without one are dropped.
void bind_attributes(proto::NodeProto& node, const Attributes& values, Budget& budget) {
  for (proto::GraphProto* const graph : subgraphs_of(node)) {
    for (proto::NodeProto& inner : *graph->mutable_node()) bind_attributes(inner, values, budget);
  }
  remove_where(*node.mutable_attribute(), [&](proto::AttributeProto& attribute) {
    if (attribute.ref_attr_name().empty()) return false;
    const auto value = values.find(attribute.ref_attr_name());
    if (value == values.end()) return true;
    budget.spend(static_cast<Index>(value->second.ByteSizeLong()));
    const std::string name = attribute.name();
    (attribute = value->second).set_name(name);
    return false;
  });
}

class Inliner {
 public:
  Inliner(proto::ModelProto& model, Budget& budget)
      : budget_(budget), taken_(nested_names(*model.mutable_graph())) {
    for (const proto::FunctionProto& function : model.functions()) {
      const Key key{function.domain(), function.name(), overload_of(function, kFunctionOverload)};
      expect(functions_.emplace(key, &function).second, "two functions are named '{}'",
             excerpt(function.name()));
    }
  }

  /// `depth` counts the calls and the subgraphs around these nodes.
  void expand(Nodes& nodes, int depth) {
    expect<Unsupported>(depth <= kMaxNesting,
                        "its functions call themselves, or nest deeper than the limit of {}",
                        kMaxNesting);
    Nodes flat;
    for (proto::NodeProto& node : nodes) {
      expect<Unsupported>(++count_ <= kMaxNodes,
                          "with its functions it has more nodes than the limit of {}", kMaxNodes);
      const auto called =
          functions_.find({node.domain(), node.op_type(), overload_of(node, kNodeOverload)});
      if (called == functions_.end()) {
        for (proto::GraphProto* const graph : subgraphs_of(node)) {
          expand(*graph->mutable_node(), depth + 1);
        }
        flat.Add(std::move(node));
        continue;
      }
      Nodes body = within(describe(node), [&] { return body_of(node, *called->second); });
      expand(body, depth + 1);
      for (proto::NodeProto& inner : body) flat.Add(std::move(inner));
    }
    nodes.Swap(&flat);
  }

 private:
  /// A domain, a name and an overload.
  using Key = std::array<std::string, 3>;

  static Attributes attributes_of(const proto::NodeProto& call,
                                  const proto::FunctionProto& function) {
    Attributes values;
    for (const std::string& bytes : fields_numbered(function, kFunctionDefaults)) {
      proto::AttributeProto attribute;
      expect(attribute.ParseFromString(bytes), "the default of an attribute is damaged");
      values[attribute.name()] = attribute;
    }
    for (const auto& attribute : call.attribute()) values[attribute.name()] = attribute;
    return values;
  }

  /// The function's nodes, between the call's inputs and its outputs.
  Nodes body_of(const proto::NodeProto& call, const proto::FunctionProto& function) {
    expect(
        call.input_size() <= function.input_size() && call.output_size() <= function.output_size(),
        "it has {} inputs and {} outputs, and its function has {} and {}", call.input_size(),
        call.output_size(), function.input_size(), function.output_size());
    budget_.spend(static_cast<Index>(function.ByteSizeLong()));
    std::unordered_map<std::string, std::string> names;
    for (int i = 0; i < function.input_size(); ++i) names[function.input(i)] = input_name(call, i);
    Nodes body = function.node();
    std::vector<int> copied;
    for (int i = 0; i < call.output_size(); ++i) {
      if (call.output(i).empty()) continue;
      if (!names.emplace(function.output(i), call.output(i)).second) copied.push_back(i);
    }

    const bool is_nameless = call.name().empty() && call.output_size() > 0;
    const std::string prefix = (is_nameless ? call.output(0) : call.name()) + "/";
    const Attributes attributes = attributes_of(call, function);
    for (proto::NodeProto& node : body) {
      for_each_name(node, [&](std::string& name) {
        if (!names.contains(name)) names[name] = fresh_name(prefix + name, taken_);
        name = names[name];
        budget_.spend(std::ssize(name));
      });
      if (!node.name().empty()) node.set_name(fresh_name(prefix + node.name(), taken_));
      budget_.spend(std::ssize(node.name()));
      bind_attributes(node, attributes, budget_);
    }
    // An output may be one of the inputs, or another output.
    for (const int i : copied) {
      proto::NodeProto& copy = *body.Add();
      turn_into(copy, "Identity", {names[function.output(i)]});
      copy.add_output(call.output(i));
    }
    return body;
  }

  Budget& budget_;
  Names taken_;
  std::map<Key, const proto::FunctionProto*> functions_;
  int count_ = 0;
};

}  // namespace

void inline_functions(proto::ModelProto& model, Budget& budget) {
  if (model.functions().empty()) return;
  Inliner(model, budget).expand(*model.mutable_graph()->mutable_node(), 0);
  // A graph that is nothing but calls need not name the version of ONNX's own operators.
  Names domains;
  for (const auto& set : model.opset_import()) domains.insert(set.domain());
  for (const proto::FunctionProto& function : model.functions()) {
    for (const auto& set : function.opset_import()) {
      if (domains.insert(set.domain()).second) *model.add_opset_import() = set;
    }
  }
  model.clear_functions();
}

}  // namespace gradine::io::onnx
