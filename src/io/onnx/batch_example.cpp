// What a file computes for one example, whatever batch it declares.
#include "io/onnx/batch.h"

namespace gradine::io::onnx {
namespace {

OneExample followed(const Network& network, const proto::GraphProto& graph,
                    const std::vector<Var>& inputs, Index batch) {
  Translator trace(network, graph, with_batch(inputs, batch));
  trace.run(graph);
  return follow_batch(graph, trace, batch);
}

/// Where a file with an open batch has the examples in its outputs, if it runs on two of them.
Places places_of_two(const Network& network, const proto::GraphProto& graph,
                     const std::vector<Var>& inputs) {
  try {
    return followed(network, graph, inputs, 2).outputs;
  } catch (const Error&) {
    return {};
  }
}

}  // namespace

std::vector<Var> with_batch(std::vector<Var> inputs, Index batch) {
  for (Var& x : inputs) {
    Shape shape = x.shape();
    shape[0] = batch;
    x = broadcast(slice(x, {.axes = 0, .begin = 0, .end = 1}), shape);
  }
  return inputs;
}

std::optional<Index> declared_batch(const proto::GraphProto& graph) {
  const auto first_axis = [](const proto::ValueInfoProto& input) {
    const auto& axes = input.type().tensor_type().shape().dim();
    return axes.empty() ? "" : axes[0].SerializeAsString();
  };
  const auto is_alike = [&](const auto& input) {
    return first_axis(input) == first_axis(graph.input(0));
  };
  const std::optional<Shape> shape = declared_shape(graph.input(0));
  if (!std::ranges::all_of(graph.input(), is_alike)) return {};
  // Two axes that are open and have no name need not be the same.
  if (graph.input_size() > 1 && first_axis(graph.input(0)).empty()) return {};
  if (!shape) return -1;
  // A list of open length is not a batch of numbers.
  if (shape->empty() || (*shape)[0] == 0 || *shape == Shape{-1}) return {};
  return (*shape)[0];
}

Example::Example(const Network& network, const proto::GraphProto& file,
                 const std::vector<Var>& inputs)
    : trace(network, file, with_batch(inputs, 1)) {
  const Index batch = *declared_batch(file);
  if (batch > 1) {
    graph = followed(network, file, inputs, batch);
    trace.run(graph.nodes.graph);
    return;
  }
  *graph.nodes.graph.mutable_node() = file.node();
  for (int i = 0; i < file.node_size(); ++i) graph.nodes.origins.push_back(i);
  trace.run(graph.nodes.graph);

  const Places of_two = batch < 0 ? places_of_two(network, file, inputs) : Places();
  for (const auto& output : file.output()) {
    const std::string& name = output.name();
    if (!trace.value(name).active) continue;
    const Shape shape = trace.shape(name);
    const auto found = of_two.find(name);
    // [1, 2·C] is no place for two examples: there the exporter has written a batch of 1 in.
    if (found != of_two.end() && (shape[0] != 1 || shape[found->second.axis] == 1)) {
      graph.outputs.insert(*found);
    } else if (shape.size() > 1 || shape == Shape{1}) {
      graph.outputs[name] = {};
    }
  }
}

}  // namespace gradine::io::onnx
