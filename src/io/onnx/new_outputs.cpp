// Joins a traced head to the inner values of a network.
#include <gradine/io/heads.h>

#include "io/onnx/graph_writer.h"
#include "io/onnx/head.h"
#include "io/onnx/initializers.h"

namespace gradine::io {
namespace onnx {
namespace {

using Renaming = std::unordered_map<std::string, std::string>;

void rename_values(proto::GraphProto& graph, const Renaming& names) {
  const auto rename = [&](std::string& name) {
    if (names.contains(name)) name = names.at(name);
  };
  for (proto::NodeProto& node : *graph.mutable_node()) {
    std::ranges::for_each(*node.mutable_input(), rename);
    std::ranges::for_each(*node.mutable_output(), rename);
  }
  for (proto::TensorProto& tensor : *graph.mutable_initializer()) rename(*tensor.mutable_name());
}

/// A copy with its weights in it, that gives these values and has nothing else.
proto::ModelProto body_for(const Network& network, const std::vector<std::string>& values) {
  proto::ModelProto model = with_weights(network);
  proto::GraphProto& graph = *model.mutable_graph();
  graph.clear_output();
  for (const std::string& value : values) graph.add_output()->set_name(value);
  prune(graph);
  graph.clear_output();
  graph.clear_value_info();
  // The notes that told parameters from buffers have just gone.
  Names buffers;
  for (const Weight& weight : network.weights) {
    if (weight.is_buffer) buffers.insert(weight.name);
  }
  for (proto::TensorProto& tensor : *graph.mutable_initializer()) {
    if (buffers.contains(tensor.name())) tensor.set_doc_string(kBufferMark);
  }
  return model;
}

/// The shape of one example of each value.
std::vector<Shape> shapes_of(Network network, const std::vector<std::string>& values,
                             const ModelAccount& account) {
  proto::GraphProto& graph = *network.model.mutable_graph();
  graph.clear_output();
  for (const std::string& value : values) {
    expect(network.active.contains(value), "it computes no value '{}' from its input",
           excerpt(value));
    graph.add_output()->set_name(value);
  }
  std::vector<Shape> shapes;
  for (const Var& y : translate(network, inputs_for(network, account), false).outputs) {
    const Shape shape = y.shape();
    expect<Unsupported>(!shape.empty(), "it gives a single number for a whole batch");
    shapes.emplace_back(std::span(shape).subspan(1));
  }
  return shapes;
}

/// Before opset 18, Resize has no `axes`, and takes the sizes of all four. Before 13 it needs `roi`
/// and `scales`, even if they are empty.
void add_resize(proto::NodeProto node, proto::GraphProto& graph, GraphWriter& out) {
  const std::string shape = out.node("Shape", {node.input(0)});
  const std::string leading =
      out.node("Slice", {shape, out.literal(Integers{0}), out.literal(Integers{2})});
  expect<Unsupported>(node.input_size() == 4, "its opset is too old for a resize by a factor");
  node.set_input(3, out.node("Concat", {leading, node.input(3)}, {{"axis", Index{0}}}));
  for (const int position : {1, 2})
    node.set_input(position, out.literal(known_tensor({0}, DType::f32, {})));
  remove_attribute(node, "axes");
  *graph.add_node() = std::move(node);
}

void append(proto::GraphProto& graph, Index opset, proto::GraphProto head,
            const std::vector<std::string>& values, const std::vector<std::string>& names) {
  // The outputs get their names, and whatever had them before gets another.
  Names taken = all_names(graph);
  Renaming moved;
  for (const std::string& name : names) {
    if (!taken.insert(name).second) moved[name] = fresh_name(name + ".inner", taken);
  }
  rename_values(graph, moved);
  Renaming joined;
  for (int i = 0; i < head.input_size(); ++i)
    joined[head.input(i).name()] = moved.contains(values[i]) ? moved[values[i]] : values[i];
  for (int i = 0; i < head.output_size(); ++i) joined[head.output(i).name()] = names[i];
  for (const proto::TensorProto& tensor : head.initializer())
    joined[tensor.name()] = fresh_name(tensor.name(), taken);
  for (proto::NodeProto& node : *head.mutable_node()) {
    node.set_name(fresh_name("head." + node.name(), taken));
    for (const std::string& result : node.output()) {
      if (!joined.contains(result))
        joined[result] = result == node.output(0) ? node.name() : fresh_name(node.name(), taken);
    }
  }
  rename_values(head, joined);

  graph.mutable_initializer()->MergeFrom(head.initializer());
  GraphWriter out(graph, taken, "head.");
  for (const proto::NodeProto& node : head.node()) {
    if (node.op_type() == "Resize" && opset < 18) {
      add_resize(node, graph, out);
    } else {
      *graph.add_node() = node;
    }
  }
  for (int i = 0; i < head.output_size(); ++i) {
    proto::ValueInfoProto& output = *graph.add_output() = head.output(i);
    output.set_name(names[i]);
    *output.mutable_type()->mutable_tensor_type()->mutable_shape()->mutable_dim(0) =
        graph.input(0).type().tensor_type().shape().dim(0);
  }
}

}  // namespace
}  // namespace onnx

std::vector<OutputName> output_names(const OnnxModel& model) {
  const auto& graph = onnx::Access::network_of(model).graph();
  const onnx::Links links(graph);
  std::vector<OutputName> names;
  for (const auto& output : graph.output()) {
    OutputName& one = names.emplace_back(output.name(), output.name());
    std::string value = output.name();
    for (int maker = links.maker(value); maker >= 0; maker = links.maker(value)) {
      const bool is_final =
          onnx::is_one_of(graph.node(maker), {"ArgMax", "LogSoftmax", "Sigmoid", "Softmax"});
      if (!is_final && !onnx::is_one_of(graph.node(maker), {"Cast", "Identity"})) break;
      value = graph.node(maker).input(0);
      if (is_final) one.logits = value;
    }
  }
  return names;
}

void replace_outputs(OnnxModel& model, const ModelAccount& account,
                     const std::vector<std::string>& values, nn::Layer& head,
                     const std::vector<std::string>& names, std::uint64_t seed) {
  using namespace onnx;
  const Network& network = Access::network_of(model);
  const nn::EvaluationMode mode(head);
  OnnxModel joined = within(network.source, [&] {
    proto::ModelProto traced = trace(
        head, [&](const std::vector<Var>& xs) { return head.outputs(xs); },
        shapes_of(network, values, account), network.dtype);
    expect(traced.graph().output_size() == std::ssize(names),
           "the head gives {} outputs, but there are {} names", traced.graph().output_size(),
           names.size());
    proto::ModelProto whole = body_for(network, values);
    append(*whole.mutable_graph(), network.opset, std::move(*traced.mutable_graph()), values,
           names);
    // The outputs are those of the account's size, so the input must be too.
    auto& axes = *whole.mutable_graph()
                      ->mutable_input(0)
                      ->mutable_type()
                      ->mutable_tensor_type()
                      ->mutable_shape();
    for (int axis = 1; axis < axes.dim_size(); ++axis)
      axes.mutable_dim(axis)->set_dim_value(account.input(1)[axis]);
    const auto bytes = static_cast<Index>(whole.ByteSizeLong());
    return loaded(std::move(whole), bytes, network.source, {},
                  {network.dtype, seed, network.checkpoint_version});
  });
  Access::replace_network(model, Access::network_of(joined));
}

}  // namespace gradine::io
