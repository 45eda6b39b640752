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
  const auto first_extent = [](const proto::ValueInfoProto& input) -> Index {
    const std::optional<Shape> shape = declared_shape(input);
    if (!shape) return -1;
    // A list of open length is not a batch of numbers.
    return shape->empty() || *shape == Shape{-1} ? 0 : (*shape)[0];
  };
  const Index batch = first_extent(graph.input(0));
  if (batch == 0) return {};
  if (batch > 0) {
    const auto is_alike = [&](const auto& input) { return first_extent(input) == batch; };
    return std::ranges::all_of(graph.input(), is_alike) ? std::optional(batch) : std::nullopt;
  }
  // Open axes of several inputs may count anything, such as boxes. And RoiAlign names its images.
  const auto names_images = [](const auto& node) { return node.op_type() == "RoiAlign"; };
  if (graph.input_size() > 1 || std::ranges::any_of(graph.node(), names_images)) return {};
  return batch;
}

Example::Example(const Network& network, const proto::GraphProto& file,
                 const std::vector<Var>& inputs, Index batch)
    : trace(network, file, with_batch(inputs, 1)) {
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

std::unique_ptr<Example> example_of(const Network& network, const proto::GraphProto& file,
                                    const std::vector<Var>& inputs) {
  const Index batch = *declared_batch(file);
  try {
    return std::make_unique<Example>(network, file, inputs, batch);
  } catch (const InvalidArgument&) {
    if (batch > 0) throw;
  }
  // The exporter has called the batch open, and yet written in the size at which it traced. Then it
  // mostly gives the output that size.
  const Shape output = declared_shape(file.output(0)).value_or(Shape());
  return std::make_unique<Example>(network, file, inputs,
                                   std::max<Index>(output.empty() ? 0 : output[0], 2));
}

}  // namespace gradine::io::onnx
